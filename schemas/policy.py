"""The policy file: what moderators do with a model's scores. docs/policy.md describes it."""

from typing import Annotated, Literal

from pydantic import Field

from schemas.manifest import Probability, Strict
from schemas.verdict import Action

Entry = Annotated[str, Field(max_length=200)]


class LabelRule(Strict):
    threshold: Probability | None = None
    """Unset means the checkpoint's own."""
    action: Action = "review"
    block_from: Probability | None = None


class Labels(Strict):
    OFFENSIVE: LabelRule = LabelRule()
    HATE: LabelRule = LabelRule()


class AllowList(Strict):
    words: tuple[Entry, ...] = ()


class BlockList(AllowList):
    action: Literal["review", "block"] = "block"


class Unscored(Strict):
    too_long: Action = "review"
    unreadable: Action = "review"


class PolicyFile(Strict):
    labels: Labels = Labels()
    block_list: BlockList = BlockList()
    allow_list: AllowList = AllowList()
    unscored: Unscored = Unscored()
