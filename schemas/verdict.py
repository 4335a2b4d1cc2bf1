"""What xbertd decided about a comment."""

from typing import Any, Literal, get_args

from pydantic import BaseModel

from schemas.comment import Moment

Label = Literal["CLEAN", "OFFENSIVE", "HATE"]
LABELS: tuple[Label, ...] = get_args(Label)

Trait = Literal["toxic", "constructive"]
TRAITS: tuple[Trait, ...] = get_args(Trait)


class Span(BaseModel):
    """Code points of the original text, end exclusive."""

    start: int
    end: int


class Verdict(BaseModel):
    schema_version: Literal[1] = 1
    verdict_id: str
    comment_id: str
    label: Label
    scores: dict[Label, float]
    flagged: bool
    reasons: list[str]
    spans: list[Span]
    toxic: bool | None = None
    toxic_probability: float | None = None
    constructive: bool | None = None
    constructive_probability: float | None = None
    model_version: str
    text: str
    author_id: str | None
    thread_id: str | None
    created_at: Moment | None
    updated_at: Moment | None
    metadata: Any
