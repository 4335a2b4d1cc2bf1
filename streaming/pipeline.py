"""One batch's way: parse, score, store, publish."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

import structlog

from inference.live_model import LiveModel
from schemas.comment import Comment, InvalidCommentError, comment_from_record
from schemas.settings import WorkerSettings
from schemas.verdict import Verdict
from streaming import metrics
from streaming.dead_letters import dead_letter, reject
from streaming.faust_driver import Outgoing
from streaming.health import Health
from streaming.offsets import Batch, Record
from streaming.store.database import Database
from streaming.store.dead_letters import Rejected, save_dead_letters
from streaming.store.verdicts import StoredVerdict, save_verdicts

log = structlog.get_logger()

_RECENT_RECORDS = 100
_FLOOD_SHARE = 0.9


class Pipeline:
    """Several batches may be in `process` at once. They pass each stage one at a time, in order."""

    def __init__(
        self,
        settings: WorkerSettings,
        model: LiveModel,
        database: Database,
        publish: Callable[[Iterable[Outgoing]], Awaitable[None]],
        health: Health,
    ) -> None:
        self._settings = settings
        self._model = model
        self._database = database
        self._publish = publish
        self._health = health
        self._scoring = asyncio.Lock()
        self._delivering = asyncio.Lock()
        self._recently_rejected: deque[bool] = deque([False] * _RECENT_RECORDS, _RECENT_RECORDS)
        self._flooded = False

    async def process(self, batch: Batch) -> None:
        """Returns only when the batch is safe to commit."""
        if not batch.records:
            self._health.note_progress()
            return
        with metrics.STAGE_SECONDS.labels("parse").time():
            records, comments, rejected = self._parse(batch.records)
        async with self._scoring:
            with metrics.STAGE_SECONDS.labels("score").time():
                outcomes = await asyncio.to_thread(self._model.judge, comments)
        verdicts = []
        for record, outcome in zip(records, outcomes, strict=True):
            if isinstance(outcome, Verdict):
                verdicts.append(outcome)
            else:
                rejected.append(reject(record, "model_failed", str(outcome)))
        async with self._delivering:
            stored = await self._deliver(verdicts, rejected)
        self._account(batch, stored, rejected)

    def _parse(self, batch: Sequence[Record]) -> tuple[list[Record], list[Comment], list[Rejected]]:
        records, comments, rejected = [], [], []
        for record in batch:
            try:
                comments.append(comment_from_record(record.value))
                records.append(record)
            except InvalidCommentError as error:
                rejected.append(reject(record, error.reason, str(error)))
        return records, comments, rejected

    async def _deliver(self, verdicts: list[Verdict], rejected: list[Rejected]) -> list[StoredVerdict]:
        """Store, then publish what is stored: a redelivery under a new model can't contradict the table."""
        with metrics.STAGE_SECONDS.labels("store").time():
            stored = await self._health.outlast(
                "store", lambda: asyncio.to_thread(self._store, verdicts, rejected)
            )
        with metrics.STAGE_SECONDS.labels("publish").time():
            await self._health.outlast("publish", lambda: self._publish(self._messages(stored, rejected)))
        return stored

    def _store(self, verdicts: list[Verdict], rejected: list[Rejected]) -> list[StoredVerdict]:
        with self._database.transaction() as cursor:
            save_dead_letters(cursor, rejected)
            return save_verdicts(cursor, verdicts)

    def _messages(self, stored: list[StoredVerdict], rejected: list[Rejected]) -> Iterator[Outgoing]:
        settings = self._settings
        for verdict, message in stored:
            key, value = verdict.comment_id.encode(), message.encode()
            yield Outgoing(settings.moderation_topic, key, value)
            if verdict.flagged:
                yield Outgoing(settings.flagged_topic, key, value)
        for letter in map(dead_letter, rejected):
            key, value = letter.dead_letter_id.encode(), letter.model_dump_json().encode()
            yield Outgoing(settings.dead_letters_topic, key, value)

    def _account(self, batch: Batch, stored: list[StoredVerdict], rejected: list[Rejected]) -> None:
        self._health.note_progress()
        metrics.BATCH_RECORDS.observe(len(batch.records))
        now = time.time()
        for record in batch.records:
            metrics.LATENCY_SECONDS.observe(max(now - record.timestamp / 1000, 0))
        for label, count in Counter(verdict.label for verdict, _ in stored).items():
            metrics.COMMENTS.labels(label).inc(count)
        for reason, count in Counter(letter.reason for letter in rejected).items():
            metrics.DEAD_LETTERS.labels(reason).inc(count)
            first = next(letter for letter in rejected if letter.reason == reason)
            where = {"partition": first.partition, "offset": first.offset}
            log.warning("dead_letters", reason=reason, count=count, detail=first.detail, **where)
        log.debug("batch_delivered", verdicts=len(stored), dead_letters=len(rejected))

        positions = {(letter.partition, letter.offset) for letter in rejected}
        recent = self._recently_rejected
        recent.extend((each.partition, each.offset) in positions for each in batch.records[-_RECENT_RECORDS:])
        was_flooded, self._flooded = self._flooded, sum(recent) >= _FLOOD_SHARE * _RECENT_RECORDS
        if self._flooded and not was_flooded:
            log.error(
                "dead_letter_flood", advice="Nearly every record is rejected. Check what producers send"
            )
