"""`score` and `produce`: a file of comments, to verdicts or to Kafka."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from inference.tables import Table
from schemas.comment import Comment
from schemas.errors import InputError
from schemas.settings import KafkaSettings, ModelSettings
from streaming.comment_files import read_comments
from xbertd.display import notices
from xbertd.options import Encoding, File, FileFormat, IdColumn, ModelName, TextColumn, with_settings

if TYPE_CHECKING:
    from inference.scorer import Scorer

_BATCH_COMMENTS = 2048
_BATCH_CHARACTERS = 500_000


def open_model(name: str | None, settings: ModelSettings) -> "Scorer":
    from inference.engines import unused_gpu_advice
    from inference.registry import find_checkpoint
    from inference.scorer import load_scorer

    if advice := unused_gpu_advice(settings.device):
        notices.print(advice)
    return load_scorer(find_checkpoint(name, settings.registry), settings.device, settings.threads)


def _batches(comments: Iterator[Comment]) -> Iterator[list[Comment]]:
    batch: list[Comment] = []
    characters = 0
    try:
        for comment in comments:
            batch.append(comment)
            characters += len(comment.text)
            if len(batch) == _BATCH_COMMENTS or characters > _BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
    except InputError:
        # Every row above the bad one gets its verdict.
        yield batch
        raise
    yield batch


@with_settings
def score(
    settings: ModelSettings,
    file: File,
    model: ModelName = None,
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    format: FileFormat = None,
    encoding: Encoding = None,
) -> None:
    """Print a file's verdicts as JSON Lines, in its order, without Kafka."""
    from inference.policy import judge

    scorer = open_model(model, settings)
    for batch in _batches(read_comments(Table(file, format, encoding, text_column=text_column), id_column)):
        sys.stdout.buffer.write(
            "".join(f"{each.model_dump_json()}\n" for each in judge(scorer, batch)).encode()
        )
        sys.stdout.buffer.flush()


@with_settings
def produce(
    settings: KafkaSettings,
    file: File,
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    format: FileFormat = None,
    encoding: Encoding = None,
) -> None:
    """Put a file's comments on the comments topic."""
    from streaming.sender import Sender

    sender = Sender(settings)
    try:
        with sender:
            for comment in read_comments(Table(file, format, encoding, text_column=text_column), id_column):
                sender.send_comment(comment)
    finally:
        print(f"Sent {sender.acknowledged:,} comments to {settings.comments_topic}")
