"""The manifest of a checkpoint: all that is needed to serve it and to know where it came from."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from schemas.verdict import LABELS, Label

FORMAT_VERSION = 1
VERSION_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"

Role = Literal["train", "dev", "held_out", "unlabelled"]
Probability = Annotated[float, Field(ge=0, le=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NormaliserSettings(Strict):
    lower_case: bool = True
    replace_links: bool = True
    place_tones: bool = True
    shorten_repeats: bool = True


class Architecture(Strict):
    vocabulary_size: PositiveInt
    embedding_size: PositiveInt
    hidden_size: PositiveInt
    feed_forward_size: PositiveInt
    layers: PositiveInt
    attention_heads: PositiveInt
    layer_norm_epsilon: PositiveFloat
    window: Annotated[int, Field(ge=8)]
    """The most tokens in one pass, counting the two that open and close it."""
    opening_token: int
    closing_token: int


class Thresholds(Strict):
    """For each label, the probability of "not clean" from which a comment that leans to it is flagged."""

    OFFENSIVE: Probability = 0.5
    HATE: Probability = 0.5


class DataFile(Strict):
    name: str
    role: Role
    sha256: str
    rows: int


class Provenance(Strict):
    files: list[DataFile]
    rows_trained_on: int
    rows_removed_as_leaks: int
    recipe: dict[str, object]
    dev_metrics: dict[str, float]


class Manifest(Strict):
    format_version: int = FORMAT_VERSION
    version: Annotated[str, Field(pattern=VERSION_PATTERN)]
    labels: tuple[Label, ...] = LABELS
    normaliser: NormaliserSettings
    architecture: Architecture
    temperature: PositiveFloat
    thresholds: Thresholds
    sha256: dict[str, str]
    provenance: Provenance

    @model_validator(mode="after")
    def _labels_in_order(self) -> Self:
        if self.labels != LABELS:
            raise ValueError(f"labels must be {', '.join(LABELS)}, in that order")
        return self


class Pointer(BaseModel):
    """A registry's promotions, oldest first. The last one serves."""

    history: list[Annotated[str, Field(pattern=VERSION_PATTERN)]]
    changed_at: datetime | None = None
