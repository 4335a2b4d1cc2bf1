"""`demo` and `local`: xbertd with a Kafka and a Postgres of its own."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from inference.tables import Table
from schemas.settings import ModelSettings
from streaming.comment_files import read_comments
from xbertd.display import notices
from xbertd.options import FILE_HELP, Encoding, FileFormat, IdColumn, TextColumn, with_settings

SAMPLE = Path(__file__).parent.parent / "sample.jsonl"

app = typer.Typer(help="A Kafka and a Postgres on this machine, without Docker.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option("--dir", help="Where the stack keeps its data, logs and settings.")]
Broker = Annotated[
    Literal["auto", "apache", "memory"],
    typer.Option(help="auto takes Apache Kafka if it can, and else a broker that keeps messages in memory."),
]


@app.command()
def up(folder: Folder, kafka: Broker = "auto") -> None:
    """Start both, make the topics and tables, and leave them running."""
    from xbertd.local.stack import Stack

    stack = Stack(folder)
    stack.up(kafka, notices.print)
    print(f"Up. To use it: set -a; . {stack.env_file}; set +a")


@app.command()
def down(folder: Folder) -> None:
    """Stop both. The data stays in the folder, for the next `up`."""
    from xbertd.local.stack import Stack

    Stack(folder).down()
    print("Down")


@with_settings
def demo(
    settings: ModelSettings,
    file: Annotated[Path | None, typer.Argument(help=f"{FILE_HELP} Unset means a bundled sample.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="Write the topic's verdicts here, as JSON Lines.")
    ] = None,
    kafka: Broker = "auto",
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    format: FileFormat = None,
    encoding: Encoding = None,
) -> None:
    """Start a local Kafka and Postgres, stream a file through a real worker, show the result, and stop."""
    from schemas.errors import InputError
    from xbertd.demo import run_demo

    table = Table(file or SAMPLE, format, encoding, text_column=text_column)
    comments = list(read_comments(table, id_column))
    if not comments:
        raise InputError(f"{table} has no comments")
    if output and output.exists() and table.path.exists() and output.samefile(table.path):
        raise InputError(f"--output would overwrite {table}")
    notices.print(
        f"{len(comments):,} comments from {table if file else 'the bundled sample (model-written)'}"
    )
    run_demo(comments, settings, kafka, output)
