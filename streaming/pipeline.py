"""One batch's way: parse, score, store, publish."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from inference.live_model import LiveModel
from inference.live_policy import LivePolicy
from schemas.comment import Comment
from schemas.errors import ModelError
from schemas.settings import WorkerSettings
from streaming import metrics
from streaming.accounts import Accounts
from streaming.dead_letters import dead_letter
from streaming.events import Event
from streaming.faust_driver import Outgoing
from streaming.health import Health
from streaming.history import Said, Version
from streaming.intake import Intake, Taken, origin_of, trace_headers
from streaming.offsets import Batch, Record
from streaming.recording import Change, comment_id_of, deleted, record_changes, scored
from streaming.store.database import Cursor, Database
from streaming.store.dead_letters import Rejected, save_dead_letters
from streaming.store.erasures import erased_among


class Stored(NamedTuple):
    said: list[tuple[Record, list[Said]]]
    rejected: list[Rejected]


class Pipeline:
    """Several batches may be in `process` at once. They pass each stage one at a time, in order."""

    def __init__(
        self,
        settings: WorkerSettings,
        model: LiveModel,
        policy: LivePolicy,
        database: Database,
        publish: Callable[[Iterable[Outgoing]], Awaitable[None]],
        health: Health,
    ) -> None:
        self._settings = settings
        self._model, self._policy = model, policy
        self._database = database
        self._publish = publish
        self._health = health
        self._intake, self._accounts = Intake(settings), Accounts()
        self._scoring, self._storing, self._publishing = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()

    async def process(self, batch: Batch) -> None:
        """Returns only when the batch is safe to commit."""
        if batch.records:
            with metrics.STAGE_SECONDS.labels("parse").time():
                taken, rejected = self._intake.sort(batch.records)
            async with self._scoring:
                with metrics.STAGE_SECONDS.labels("score").time():
                    changes, failed = await asyncio.to_thread(self._score, taken, batch)
            stored = await self._deliver(changes, rejected + failed)
            self._accounts.note(batch.records, stored.said, stored.rejected)
        self._health.note_progress()

    def _score(self, taken: list[Taken], batch: Batch) -> tuple[list[tuple[Record, Change]], list[Rejected]]:
        subjects = (meaning.subject for _, meaning in taken if isinstance(meaning, Event))
        comments = [each for each in subjects if isinstance(each, Comment)]
        outcomes = iter(self._model.judge(comments, self._policy.current))
        changes: list[tuple[Record, Change]] = []
        failed = []
        for record, meaning in taken:
            if not isinstance(meaning, Event):
                changes.append((record, meaning))
                continue
            subject, origin = meaning.subject, origin_of(record, meaning, batch.topic_ids)
            if not isinstance(subject, Comment):
                changes.append((record, deleted(subject, origin)))
            elif isinstance(outcome := next(outcomes), ModelError):
                failed.append(self._intake.reject(record, "model_failed", str(outcome)))
            else:
                changes.append((record, scored(subject, outcome, origin)))
        return changes, failed

    async def _deliver(self, changes: list[tuple[Record, Change]], rejected: list[Rejected]) -> Stored:
        """Store, then publish what is stored: a redelivery under a new model can't contradict the table."""
        async with self._storing:
            with metrics.STAGE_SECONDS.labels("store").time():
                stored = await self._health.outlast(
                    "store", lambda: asyncio.to_thread(self._store, changes, rejected)
                )
        async with self._publishing:
            with metrics.STAGE_SECONDS.labels("publish").time():
                await self._health.outlast("publish", lambda: self._publish(self._messages(stored)))
        return stored

    def _store(self, changes: list[tuple[Record, Change]], rejected: list[Rejected]) -> Stored:
        keep = self._settings.store_text
        comments = {comment_id_of(change) for _, change in changes}.union(
            *(each.ids.comments for each in rejected)
        )
        authors = {change.verdict.author_id or "" for _, change in changes if isinstance(change, Version)}
        authors.update(*(each.ids.authors for each in rejected))

        def write(cursor: Cursor) -> Stored:
            erased = erased_among(cursor, comments, authors)
            outcomes = record_changes(cursor, [change for _, change in changes], erased, keep_text=keep)
            stored = Stored(
                [],
                [each for each in rejected if not erased.covers_dead_letter(each.ids, each.record.timestamp)],
            )
            for (record, _), said in zip(changes, outcomes, strict=True):
                if said is None:
                    detail = "no stored verdict has the decision's comment_id and verdict_id"
                    stored.rejected.append(self._intake.reject(record, "unknown_comment", detail))
                else:
                    stored.said.append((record, said))
            save_dead_letters(cursor, stored.rejected, keep_bytes=keep)
            return stored

        return self._database.until_unopposed(write)

    def _messages(self, stored: Stored) -> Iterator[Outgoing]:
        settings = self._settings
        moderation, flagged = settings.moderation_topic, settings.flagged_topic
        for record, said in stored.said:
            headers = trace_headers(record.headers)
            for verdict, message, to_queue in said:
                key, value = verdict.comment_id.encode(), message.encode()
                yield moderation, key, value, headers
                if to_queue:
                    yield flagged, key, value, headers
        for each in stored.rejected:
            value = dead_letter(each).model_dump_json().encode()
            yield (
                settings.dead_letters_topic,
                each.dead_letter_id.encode(),
                value,
                trace_headers(each.record.headers),
            )
