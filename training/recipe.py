"""A recipe: every setting of a training run."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_serializer, model_validator

from inference.tables import Format
from schemas.errors import SettingsError, describe
from schemas.manifest import NormaliserSettings, Strict
from schemas.verdict import Label

Share = Annotated[float, Field(ge=0, lt=1)]


class Data(Strict):
    train: Path
    dev: Path | None = None
    held_out: list[Path] = []
    unlabelled: list[Path] = []
    dev_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    text_column: str | None = None
    label_column: str | None = None
    labels: dict[str, Label] = {}
    encoding: str | None = None
    format: Format | None = None


class Model(Strict):
    encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    layers: PositiveInt | None = None
    vocabulary_size: PositiveInt | None = None
    new_words: Annotated[int, Field(ge=0)] = 0
    window: Annotated[int, Field(ge=8)] = 128
    dropout: Share = 0.1

    @field_serializer("encoder")
    def _without_folders(self, encoder: str) -> str:
        """A checkpoint records its recipe and gets shared. The trainer's paths should not go with it."""
        return Path(encoder).resolve().name if Path(encoder).is_dir() else encoder


class Fit(Strict):
    epochs: PositiveInt = 4
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat | None = None
    embedding_rate_factor: PositiveFloat = 1
    warm_up: Share = 0.1
    weight_decay: Share = 0.01
    class_balance: Annotated[float, Field(ge=0, le=1)] = 0.5
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    seed: int = 0


class Teacher(Strict):
    model: Model = Model()
    fit: Fit = Fit()


class Distil(Strict):
    teachers: list[Teacher] = []
    baseline: bool = True
    label_share: Annotated[float, Field(ge=0, le=1)] = 0.3
    unlabelled_per_epoch: Annotated[int, Field(ge=0)] = 10_000
    edited_per_epoch: Annotated[int, Field(ge=0)] = 20_000

    @model_validator(mode="after")
    def _someone_teaches(self) -> Self:
        if not self.teachers and not self.baseline:
            raise ValueError("needs a teacher or the baseline")
        return self


class Recipe(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$")] = "xbert"
    data: Data
    model: Model = Model()
    normaliser: NormaliserSettings = NormaliserSettings()
    fit: Fit = Fit()
    distil: Distil | None = None


def load_recipe(path: Path | None, data_dir: Path | None, flags: dict[str, dict[str, Any]]) -> Recipe:
    """The recipe at `path`, with `flags` laid over it section by section.

    The recipe's own file names are relative to `data_dir`, or else to the recipe.
    """
    fields: dict[str, Any] = {}
    try:
        if path:
            fields = tomllib.loads(path.read_text("utf-8-sig"))
            _anchor(fields.get("data", {}), data_dir or path.parent)
        for section, values in flags.items():
            given = {name: value for name, value in values.items() if value is not None}
            fields[section] = {**fields.get(section, {}), **given}
        if "train" not in fields["data"]:
            raise SettingsError("Name a labelled file to train on, or a --recipe that does")
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise SettingsError(f"{path or 'Settings'}: {describe(error)}") from None
    except (OSError, ValueError, TypeError) as error:
        raise SettingsError(f"{path}: {error}") from None


def _anchor(data: dict[str, Any], folder: Path) -> None:
    for key in ("train", "dev"):
        if key in data:
            data[key] = folder / data[key]
    for key in ("held_out", "unlabelled"):
        if isinstance(data.get(key), list):
            data[key] = [folder / name for name in data[key]]
