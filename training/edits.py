"""New texts made from old ones. An edit can change the meaning, so a teacher labels them."""

import random
from collections.abc import Callable, Sequence

_EDITED_SHARE = 0.25

Words = list[str]


def _crop(words: Words, _other: Words, chance: random.Random) -> Words:
    length = chance.randint(min(2, len(words)), min(20, len(words)))
    start = chance.randint(0, len(words) - length)
    return words[start : start + length]


def _delete(words: Words, _other: Words, chance: random.Random) -> Words:
    return [word for word in words if chance.random() > _EDITED_SHARE] or words


def _replace(words: Words, other: Words, chance: random.Random) -> Words:
    return [chance.choice(other) if chance.random() < _EDITED_SHARE else word for word in words]


def _splice(words: Words, other: Words, chance: random.Random) -> Words:
    at = chance.randint(0, len(other))
    return other[:at] + _crop(words, other, chance) + other[at:]


_EDITS: tuple[Callable[[Words, Words, random.Random], Words], ...] = (_crop, _delete, _replace, _splice)
_LONGEST = 40


def edited_texts(
    texts: Sequence[str], weights: Sequence[float], count: int, chance: random.Random
) -> list[str]:
    """`count` texts, each one of `texts`, drawn by weight, after one edit."""
    usable = [
        (words[:_LONGEST], weight)
        for text, weight in zip(texts, weights, strict=True)
        if (words := text.split())
    ]
    sources = [words for words, _ in usable]
    drawn = chance.choices(sources, [weight for _, weight in usable], k=count)
    return [" ".join(chance.choice(_EDITS)(words, chance.choice(sources), chance)) for words in drawn]
