"""`train` and `evaluate`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inference.tables import Table
from schemas.errors import SettingsError
from schemas.settings import ModelSettings, RegistrySettings, named
from schemas.verdict import LABELS, Label
from xbertd.commands.comments import open_model
from xbertd.commands.models import open_registry, publish
from xbertd.display import console, notices, show_table
from xbertd.options import (
    FILE_HELP,
    AsJson,
    Encoding,
    File,
    FileFormat,
    LabelColumn,
    LabelMeanings,
    ModelName,
    TextColumn,
    with_settings,
)

if TYPE_CHECKING:
    from training.evaluation import Report


def _meanings(pairs: list[str] | None) -> dict[str, Label]:
    meanings = {}
    for pair in pairs or ():
        value, equals, name = pair.rpartition("=")
        label = next((label for label in LABELS if label == name.strip().upper()), None)
        if not equals or label is None:
            raise SettingsError(f"--label {pair}: write VALUE=CLEAN, VALUE=OFFENSIVE or VALUE=HATE")
        meanings[value] = label
    return meanings


@with_settings
def train(
    settings: RegistrySettings,
    file: Annotated[Path | None, typer.Argument(help=f"Labelled comments. {FILE_HELP}")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new folder for the checkpoint.")
    ] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Promote it in the registry.")] = False,
    recipe: Annotated[Path | None, typer.Option(help="A TOML file of settings. Flags override it.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where the recipe's files are.")] = None,
    work_dir: Annotated[
        Path | None, typer.Option(help="Keep a recipe's teachers here, so that a second run reuses them.")
    ] = None,
    dev: Annotated[
        Path | None, typer.Option(help="Labelled comments to choose on. Unset: a tenth of FILE.")
    ] = None,
    held_out: Annotated[
        list[Path] | None, typer.Option(help="A test file, whose texts are never trained on. Repeatable.")
    ] = None,
    encoder: Annotated[str | None, typer.Option(help="A BERT- or RoBERTa-family Hub name or folder.")] = None,
    layers: Annotated[int | None, typer.Option(help="Keep only the encoder's first layers.")] = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label: LabelMeanings = None,
    format: FileFormat = None,
    encoding: Encoding = None,
) -> None:
    """Fit XBert on a labelled file. The checkpoint goes to --output, to the registry, or to both."""
    from rich.progress import MofNCompleteColumn, Progress

    from training.recipe import load_recipe

    data: dict[str, object] = {
        "train": file,
        "dev": dev,
        "held_out": held_out,
        "labels": _meanings(label) or None,
    }
    data |= {"text_column": text_column, "label_column": label_column, "format": format, "encoding": encoding}
    fit = {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate, "seed": seed}
    plan = load_recipe(
        recipe, data_dir, {"data": data, "model": {"encoder": encoder, "layers": layers}, "fit": fit}
    )
    if output is None and settings.registry is None:
        raise SettingsError(f"Say where the checkpoint goes, with --output or {named('registry')}")
    registry = open_registry(settings, create=True) if settings.registry or promote else None

    from training import run

    with tempfile.TemporaryDirectory() as scratch:
        folder = output or Path(scratch) / "checkpoint"
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=notices) as progress:
            manifest = run.train(plan, folder, progress, work_dir or Path(scratch))
        score = 100 * manifest.provenance.dev_metrics["macro_f1_int8"]
        print(f"Trained {manifest.version}{f' in {output}' if output else ''}: dev macro-F1 {score:.2f}")
        if registry:
            publish(registry, folder, promote=promote)


@with_settings
def evaluate(
    settings: ModelSettings,
    file: File,
    model: ModelName = None,
    as_json: AsJson = False,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label: LabelMeanings = None,
    format: FileFormat = None,
    encoding: Encoding = None,
) -> None:
    """Score a checkpoint on a labelled file, through the code that serves it."""
    from training import evaluation
    from training.data import read_examples

    examples = read_examples(
        Table(file, format, encoding, text_column=text_column), label_column, _meanings(label)
    )
    report = evaluation.evaluate(open_model(model, settings), examples)
    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        _show(report)


def _show(report: "Report") -> None:
    low, high = (100 * bound for bound in report.macro_f1_interval)
    console.print(f"{report.model_version} on {report.rows:,} rows")
    console.print(f"Macro-F1 {100 * report.macro_f1:.2f} (95% interval {low:.1f} to {high:.1f})")
    console.print(f"Accuracy {100 * report.accuracy:.2f}\n")
    rows = (
        [
            label,
            scores.rows,
            *(f"{100 * x:.1f}" for x in (scores.precision, scores.recall, scores.f1)),
            *given,
        ]
        for (label, scores), given in zip(report.labels.items(), report.confusion, strict=True)
    )
    show_table(
        "By true label", ["", "rows", "precision", "recall", "F1", *(f"given\n{x}" for x in LABELS)], rows
    )
