"""Texts with their abusive words marked, which the package's files write as [brackets]."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MARKED = re.compile(r"\[([^][]*)\]")


class MarkedText(NamedTuple):
    text: str
    spans: Sequence[tuple[int, int]]


def from_brackets(written: str) -> MarkedText:
    spans = [
        (match.start() - 2 * before, match.end() - 2 * before - 2)
        for before, match in enumerate(_MARKED.finditer(written))
    ]
    return MarkedText(_MARKED.sub(r"\1", written), spans)
