"""Stream comments through a real worker on a throwaway stack, and show what came out."""

import tempfile
import time
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition
from rich.progress import Progress

from inference.policy import verdict_id
from schemas.comment import Comment
from schemas.errors import XbertdError
from schemas.settings import ModelSettings, ServiceSettings, variable
from schemas.verdict import LABELS, Verdict
from streaming.kafka_options import kafka_python_options
from streaming.sender import Sender
from streaming.store.database import Database
from streaming.store.verdicts import count_verdicts
from xbertd.display import console, notices, show_table
from xbertd.local.stack import PARTITIONS, BrokerChoice, Stack
from xbertd.local.worker import LocalWorker

_SHOWN = 24
# The memory broker keeps only the last 5 MB of a partition, so the demo never runs far ahead.
_MOST_BYTES_IN_FLIGHT = 2_000_000
_VERDICT_BYTES = 400


def run_demo(
    comments: Sequence[Comment], model: ModelSettings, kafka: BrokerChoice, output: Path | None
) -> None:
    if output:
        output.touch()
    chosen = {variable(name): str(value) for name, value in model if value is not None}
    ids = [verdict_id(comment) for comment in comments]
    distinct = dict(zip(reversed(ids), reversed(comments), strict=True))
    with tempfile.TemporaryDirectory(prefix="xbertd-demo-") as folder:
        stack = Stack(Path(folder))
        stack.up(kafka, notices.print)
        try:
            settings = stack.settings()
            with LocalWorker(Path(folder) / "worker.log", stack.variables() | chosen) as worker:
                worker.wait_until_ready()
                started = time.perf_counter()
                verdicts = _stream([distinct[key] for key in dict.fromkeys(ids)], settings, worker)
                seconds = time.perf_counter() - started
            with Database(settings) as database, database.transaction() as cursor:
                counts = count_verdicts(cursor)
        finally:
            stack.down(discard=True)

    in_order = [verdicts[key] for key in ids]
    if output:
        output.write_text("".join(f"{verdict.model_dump_json()}\n" for verdict in in_order), "utf-8")
    _show_verdicts(in_order)
    on_topic = Counter(verdict.label for verdict in verdicts.values())
    stored = {count.label: count.verdicts for count in counts}
    rows = [(label, on_topic[label], stored.get(label, 0)) for label in LABELS]
    show_table("Counts", ["label", "on the topic", "in Postgres"], rows)
    if repeats := len(comments) - len(distinct):
        console.print(f"{repeats:,} rows repeat the id and text of an earlier one, and share its verdict")
    console.print(
        f"{len(verdicts):,} verdicts on the topic and {sum(stored.values()):,} rows in Postgres, in "
        f"{seconds:.2f} s ({len(verdicts) / seconds:,.0f} comments a second), by {in_order[0].model_version}",
        soft_wrap=True,
    )


def _stream(
    comments: Sequence[Comment], settings: ServiceSettings, worker: LocalWorker
) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    reader = KafkaConsumer(
        **kafka_python_options(settings), auto_offset_reset="earliest", max_poll_records=5000
    )
    reader.assign([TopicPartition(settings.moderation_topic, number) for number in range(PARTITIONS)])
    waiting = deque(comments)
    sizes: dict[str, int] = {}
    with reader, Sender(settings) as sender, Progress(console=notices, transient=True) as progress:
        task = progress.add_task("Moderating", total=len(comments))
        while waiting or sizes:
            room = _MOST_BYTES_IN_FLIGHT - sum(sizes.values())
            while waiting and room > 0:
                comment = waiting.popleft()
                sizes[verdict_id(comment)] = size = sender.send_comment(comment) + _VERDICT_BYTES
                room -= size
            sender.flush()
            for records in reader.poll(200).values():
                for verdict in (Verdict.model_validate_json(record.value) for record in records):
                    verdicts[verdict.verdict_id] = verdict
                    sizes.pop(verdict.verdict_id, None)
            progress.update(task, completed=len(verdicts))
            worker.check()
            if '"dead_letters"' in worker.log():
                raise XbertdError(f"The model failed on a comment:\n{worker.log()[-1000:]}")
    return verdicts


def _show_verdicts(verdicts: Sequence[Verdict]) -> None:
    rows = (
        (
            verdict.comment_id,
            verdict.label,
            f"{1 - verdict.scores['CLEAN']:.2f}" if verdict.scores else ", ".join(verdict.reasons),
            verdict.text if len(verdict.text) <= 120 else f"{verdict.text[:119]}…",
        )
        for verdict in verdicts[:_SHOWN]
    )
    title = "Verdicts" if len(verdicts) <= _SHOWN else f"The first {_SHOWN} verdicts"
    show_table(title, ["id", "label", "not clean", "text"], rows)
