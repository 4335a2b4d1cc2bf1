"""The behavioural suite: what a model must catch and what it must leave alone, whatever its test scores."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from inference import disguises
from inference.assessment import Model

_TEXTS = Path(__file__).with_suffix(".toml")
_MARKED = re.compile(r"\[([^][]*)\]")
_WORD = re.compile(r"\w+")
_DRAWS = 3
# The suite is small, so a drop counts only if it is both a large share and several texts.
_CLEAR_DROP, _CLEAR_TEXTS = 0.2, 4

_ON_EVERY_WORD = {
    "without diacritics": disguises.without_diacritics,
    "in teencode": disguises.teencode,
    "with invisible characters": disguises.with_invisible_characters,
    "in look-alike letters": disguises.with_look_alikes,
    "in full-width letters": disguises.full_width,
}
_ON_RUDE_WORDS = {"masked": disguises.masked, "stretched": disguises.stretched, "spaced": disguises.spaced}


class Result(NamedTuple):
    passed: int
    texts: int

    @property
    def share(self) -> float:
        return self.passed / self.texts if self.texts else 0


def _suite() -> dict[str, Any]:
    return tomllib.loads(_TEXTS.read_text("utf-8"))


def _plain(text: str) -> str:
    return _MARKED.sub(r"\1", text)


def suite_texts() -> list[str]:
    suite = _suite()
    groups = (suite["abuse"], suite["polite_pages"], *suite["flagged"].values(), *suite["clean"].values())
    return [_plain(text) for group in groups for text in group]


def run_suite(model: Model) -> dict[str, Result]:
    """By check. The disguises are tried on the abuse that the model catches when it is typed plainly."""
    suite, chance = _suite(), Random(0)

    def flags(texts: Sequence[str]) -> list[bool]:
        return [each.label != "CLEAN" for each in model.assess([_plain(text) for text in texts])]

    def check(texts: Sequence[str], *, flagged: bool) -> Result:
        return Result(flags(texts).count(flagged), len(texts))

    def retyped(text: str, disguise: disguises.Disguise) -> str:
        return _WORD.sub(lambda word: disguise(word[0], chance), text)

    def tricked(text: str, disguise: disguises.Disguise) -> str:
        return _MARKED.sub(lambda words: retyped(words[1], disguise), text)

    caught = [text for text, flagged in zip(suite["abuse"], flags(suite["abuse"]), strict=True) if flagged]
    pages = suite["polite_pages"]
    abusive = {"plain abuse": suite["abuse"], **suite["flagged"]}
    for retype, kinds in ((retyped, _ON_EVERY_WORD), (tricked, _ON_RUDE_WORDS)):
        for name, disguise in kinds.items():
            copies = {retype(text, disguise) for text in caught * _DRAWS}
            abusive[f"abuse {name}"] = sorted(copies - set(caught))
    abusive["abuse after a polite page"] = [
        " ".join([*chance.sample(pages, chance.randint(1, len(pages))), text]) for text in caught * _DRAWS
    ]
    long = [
        " ".join(chance.sample(pages, count)) for count in range(2, len(pages) + 1) for _ in range(_DRAWS)
    ]
    innocent = {**suite["clean"], "long polite texts": [*pages, *long]}
    return {f"flags {name}": check(texts, flagged=True) for name, texts in abusive.items()} | {
        f"passes {name}": check(texts, flagged=False) for name, texts in innocent.items()
    }


def regressions(old: dict[str, Result], new: dict[str, Result]) -> list[str]:
    """The checks on which `new` is clearly worse, each as a phrase."""
    drops = {name: old[name].share - new[name].share for name in old}
    return [
        f"{name}: {old[name].share:.0%} to {new[name].share:.0%}"
        for name, drop in drops.items()
        if drop >= _CLEAR_DROP and drop * new[name].texts >= _CLEAR_TEXTS
    ]
