"""New texts made from old ones. An edit can change the meaning, so a teacher labels them."""

import random
from collections.abc import Callable, Sequence

from training.examples import Example

_EDITED_SHARE = 0.25

Words = list[str]


def _crop(words: Words, _other: Words, chance: random.Random) -> Words:
    length = chance.randint(min(2, len(words)), len(words))
    start = chance.randint(0, len(words) - length)
    return words[start : start + length]


def _delete(words: Words, _other: Words, chance: random.Random) -> Words:
    return [word for word in words if chance.random() > _EDITED_SHARE] or words


def _replace(words: Words, other: Words, chance: random.Random) -> Words:
    return [chance.choice(other) if chance.random() < _EDITED_SHARE else word for word in words]


def _splice(words: Words, other: Words, chance: random.Random) -> Words:
    at = chance.randint(0, len(other))
    return other[:at] + _crop(words, other, chance) + other[at:]


_EDITS: tuple[Callable[[Words, Words, random.Random], Words], ...] = (
    _crop,
    _crop,
    _delete,
    _replace,
    _splice,
)
_LONGEST = 20


def edited_examples(
    examples: Sequence[Example], weights: Sequence[float], count: int, chance: random.Random
) -> list[Example]:
    """`count` unlabelled texts, each one of `examples`, drawn by weight, after one edit."""
    usable = [at for at, row in enumerate(examples) if row.text.strip()]
    by_language: dict[str, list[str]] = {}
    for at in usable:
        by_language.setdefault(examples[at].language, []).append(examples[at].text)

    def stretch_of(text: str) -> Words:
        words = text.split()
        start = chance.randint(0, max(0, len(words) - _LONGEST))
        return words[start : start + _LONGEST]

    edited = []
    for at in chance.choices(usable, [weights[at] for at in usable], k=count):
        row = examples[at]
        words = chance.choice(_EDITS)(
            stretch_of(row.text), stretch_of(chance.choice(by_language[row.language])), chance
        )
        edited.append(Example(" ".join(words), language=row.language))
    return edited
