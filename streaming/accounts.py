"""Count and log what each batch came to."""

import time
from collections import Counter, deque
from collections.abc import Sequence

import structlog

from streaming import metrics
from streaming.history import Said
from streaming.offsets import Record
from streaming.store.dead_letters import Rejected

log = structlog.get_logger()

_RECENT_RECORDS = 100
_FLOOD_SHARE = 0.9


class Accounts:
    def __init__(self) -> None:
        self._recently_rejected: deque[bool] = deque([False] * _RECENT_RECORDS, _RECENT_RECORDS)
        self._flooded = False

    def note(
        self,
        records: Sequence[Record],
        said: Sequence[tuple[Record, list[Said]]],
        rejected: Sequence[Rejected],
    ) -> None:
        metrics.BATCH_RECORDS.observe(len(records))
        now = time.time()
        metrics.LATENCY_SECONDS.observe_all([now - record.timestamp / 1000 for record in records])
        answers = [each[0].verdict for _, each in said if each]
        for label, count in Counter([each.label for each in answers if not each.deleted]).items():
            metrics.COMMENTS.labels(label).inc(count)
        metrics.SKIPPED.inc(len(records) - len(answers) - len(rejected))
        for reason, count in Counter(letter.reason for letter in rejected).items():
            metrics.DEAD_LETTERS.labels(reason).inc(count)
            first = next(letter for letter in rejected if letter.reason == reason)
            where = {name: getattr(first.record, name) for name in ("topic", "partition", "offset")}
            log.warning("dead_letters", reason=reason, count=count, detail=first.detail, **where)
        log.debug("batch_delivered", verdicts=len(answers), dead_letters=len(rejected))

        refused, recent = {id(letter.record) for letter in rejected}, self._recently_rejected
        recent.extend(id(each) in refused for each in records[-_RECENT_RECORDS:])
        was_flooded, self._flooded = self._flooded, sum(recent) >= _FLOOD_SHARE * _RECENT_RECORDS
        if self._flooded and not was_flooded:
            log.error("dead_letter_flood", advice="Nearly every record is rejected. See `xbertd events`")
