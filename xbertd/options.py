"""Arguments and flags that commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from inference.tables import Format
from schemas.settings import Settings, variable

_FILE = "The file"
FILE_HELP = "CSV, TSV, xlsx, JSON, JSON Lines, or a text on each line."

File = Annotated[Path, typer.Argument(help=f"{FILE_HELP} - is standard input.")]
TextColumn = Annotated[str | None, typer.Option(help="The column of texts.", rich_help_panel=_FILE)]
IdColumn = Annotated[str | None, typer.Option(help="The column of ids.", rich_help_panel=_FILE)]
LabelColumn = Annotated[str | None, typer.Option(help="The column of labels.", rich_help_panel=_FILE)]
LabelMeanings = Annotated[
    list[str] | None,
    typer.Option("--label", help="What a label means, as in NOT=CLEAN. Repeatable.", rich_help_panel=_FILE),
]
Encoding = Annotated[str | None, typer.Option(help="Its encoding, if not UTF-8.", rich_help_panel=_FILE)]
FileFormat = Annotated[
    Format | None,
    typer.Option("--format", help="Its format, if its name doesn't tell.", rich_help_panel=_FILE),
]
MODEL_HELP = "A checkpoint folder, a version in the registry, or starter. Unset: what workers serve."
ModelName = Annotated[str | None, typer.Option(help=MODEL_HELP)]
Force = Annotated[bool, typer.Option("--force", help="Promote even if the behavioural suite gets worse.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command a flag for each field of its `settings` parameter's class."""
    parameters = dict(inspect.signature(command).parameters)
    kind: type[Settings] = parameters.pop("settings").annotation
    for name, field in kind.model_fields.items():
        is_choice = get_origin(field.annotation) is Literal
        option = typer.Option(
            help=f"{field.description} {variable(name)}",
            metavar="|".join(get_args(field.annotation)) if is_choice else "VALUE",
            show_default=False if field.is_required() or field.default is None else str(field.default),
            rich_help_panel="Settings",
        )
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
        )

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in kind.model_fields}
        command(settings=kind.load(**flags), **arguments)

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run
