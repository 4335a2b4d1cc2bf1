"""Sort a batch's records into events, decisions and dead letters."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from schemas.comment import InvalidRecordError, parse_record, validated
from schemas.dead_letter import Reason
from schemas.decision import Decision
from schemas.settings import WorkerSettings
from streaming.dead_letters import REPLAYED, dead_letter_id
from streaming.events import Event, Headers, Shape, Skipped
from streaming.history import Origin
from streaming.offsets import Record
from streaming.recording import Decided
from streaming.store.dead_letters import Rejected

# W3C, Zipkin, Jaeger, Datadog, AWS, Google, Sentry and Elastic, and the usual request ids.
_TRACE_HEADERS = (
    *(
        "traceparent",
        "tracestate",
        "baggage",
        "b3",
        "x-b3-",
        "uber-trace-id",
        "x-datadog-",
        "x-amzn-trace-id",
    ),
    *("x-cloud-trace-context", "sentry-trace", "elasticapmtraceparent", "x-request-id", "x-correlation-id"),
)
_MOST_TRACE_BYTES = 16_384
_LAST_MILLISECOND = 253_402_300_799_000


class Taken(NamedTuple):
    record: Record
    meaning: Event | Decided


class Intake:
    def __init__(self, settings: WorkerSettings) -> None:
        self._shape = Shape(settings)
        self._decisions = Shape(settings.model_copy(update={"id_path": "comment_id"}))
        self._feedback_topic = settings.feedback_topic

    def sort(self, records: Sequence[Record]) -> tuple[list[Taken], list[Rejected]]:
        taken, rejected = [], []
        for record in records:
            try:
                if record.topic == self._feedback_topic:
                    meaning: Event | Decided | Skipped = _decided(record)
                else:
                    meaning = self._shape.read(record.key, record.value, record.headers)
            except InvalidRecordError as error:
                rejected.append(self.reject(record, error.reason, str(error)))
            else:
                if not isinstance(meaning, Skipped):
                    taken.append(Taken(record, meaning))
        return taken, rejected

    def reject(self, record: Record, reason: Reason, detail: str) -> Rejected:
        shape = self._decisions if record.topic == self._feedback_topic else self._shape
        return Rejected(
            dead_letter_id(record), reason, detail, record, shape.ids_in(record.key, record.value)
        )


def _decided(record: Record) -> Decided:
    if record.value is None:
        raise InvalidRecordError("tombstone", "a decision has no value")
    decision = validated(Decision, parse_record(record.value))
    recorded_at = datetime.fromtimestamp(min(record.timestamp, _LAST_MILLISECOND) / 1000, UTC)
    return Decided(decision, decision.decided_at or recorded_at)


def origin_of(record: Record, event: Event, topic_ids: Mapping[str, str]) -> Origin:
    # A replayed dead letter has a new offset, but keeps its place in time.
    kind = "replayed " if REPLAYED in record.headers else ""
    source = f"{kind}{record.topic}:{topic_ids[record.topic][:8]}:{record.partition}"
    return Origin(source, record.offset, record.timestamp, event.version_at)


def trace_headers(headers: Headers) -> Headers:
    """None at all if they are so large that a verdict might not fit its message."""
    if not headers:
        return headers
    traces = [(name, value) for name, value in headers if name.lower().startswith(_TRACE_HEADERS)]
    return traces if sum(len(name) + len(value or b"") for name, value in traces) <= _MOST_TRACE_BYTES else ()
