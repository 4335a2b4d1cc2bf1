"""Bring the many ways of typing a text to one, and find the way back to the original characters."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import regex

from schemas.manifest import NormaliserSettings


class _Pattern(Protocol):
    def sub(self, replace: Callable[[Any], str], text: str, /) -> str: ...
    def finditer(self, text: str, /) -> Iterator[Any]: ...


class _Step(NamedTuple):
    pattern: _Pattern
    replace: Callable[[Any], str]


_TONES = "\u0300\u0301\u0303\u0309\u0323"
_MAX_MARKS = 3


def _toned(vowels: str) -> str:
    return unicodedata.normalize("NFC", "".join(vowel + tone for vowel in vowels for tone in _TONES))


VIETNAMESE_LETTERS = "ăâêôơưđ" + _toned("aăâeêioôơuưy")
_PLAIN = rf"\n -~{VIETNAMESE_LETTERS}{VIETNAMESE_LETTERS.upper()}"
_NOT_PLAIN = re.compile(f"[^{_PLAIN}]")


def _compose(match: Any) -> str:
    # Composing sorts a letter's marks in quadratic time, so a pile of them is cut short first.
    cluster: str = match[0][: 1 + _MAX_MARKS]
    composed = unicodedata.normalize("NFKC", cluster)
    # One sign can stand for a phrase of 18 letters, and a text of those would cost 18 times its length.
    return composed if len(composed) <= 1 + _MAX_MARKS else " "


def _move_tone(match: Any) -> str:
    vowel_and_tone = unicodedata.normalize("NFD", match[1])
    return vowel_and_tone[0] + unicodedata.normalize("NFC", match[2] + vowel_and_tone[1])


_UNICODE_STEPS = (
    # U+FFFD stands where a comment had NUL or a lone surrogate.
    _Step(regex.compile(r"(?V1)[[\p{DI}\p{Cc}\p{Cs}\ufffd]--\s]+"), lambda _: ""),
    _Step(regex.compile(rf"(?s).\p{{M}}+|[^{_PLAIN}]"), _compose),
    # The one letter whose lower case is longer than itself.
    _Step(re.compile("İ"), lambda _: "I"),
)
_LINKS = _Step(re.compile(r"(?a)(?:[Hh]ttps?://|HTTPS?://|\bwww\.(?=\w))[!-~]+"), lambda _: " url ")
# hòa → hoà, thúy → thuý: only where the syllable ends on those two vowels.
_TONE_PLACE = _Step(
    re.compile(rf"([{_toned('oOuU')}])((?<=[{_toned('oO')}])[aeAE]|(?<=[{_toned('uU')}])[yY])(?=\2*\b)"),
    _move_tone,
)
# Two are kept, because "kk" (laughter) is not "k" (no). Digits keep their value.
_REPEATS = _Step(re.compile(r"([^\d\s])\1{2,}"), lambda match: match[1] * 2)
_SPACES = _Step(
    re.compile(r"\A\s+|\s{2,}|[^\S ]|\s\Z"),
    lambda match: " " if match.start() > 0 and match.end() < len(match.string) else "",
)


@dataclass(frozen=True)
class MappedText:
    """A normalised text. Its character `i` came from `starts[i]:ends[i]` of the original."""

    text: str
    starts: list[int]
    ends: list[int]

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        return self.starts[start], self.ends[end - 1]

    def after(self, step: _Step) -> "MappedText":
        pieces: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        done = 0
        for match in step.pattern.finditer(self.text):
            start, end = match.span()
            replacement = step.replace(match)
            pieces += self.text[done:start], replacement
            starts += self.starts[done:start] + [self.starts[start]] * len(replacement)
            ends += self.ends[done:start] + [self.ends[end - 1]] * len(replacement)
            done = end
        text = "".join(pieces) + self.text[done:]
        return MappedText(text, starts + self.starts[done:], ends + self.ends[done:])


class Normaliser:
    def __init__(self, settings: NormaliserSettings) -> None:
        self._fold_case: Callable[[str], str] = str.lower if settings.lower_case else str
        self._steps = [
            step
            for step, wanted in (
                (_LINKS, settings.replace_links),
                (_TONE_PLACE, settings.place_tones),
                (_REPEATS, settings.shorten_repeats),
                (_SPACES, True),
            )
            if wanted
        ]

    def normalise(self, text: str) -> str:
        if _NOT_PLAIN.search(text):
            for pattern, replace in _UNICODE_STEPS:
                text = pattern.sub(replace, text)
        text = self._fold_case(text)
        for pattern, replace in self._steps:
            text = pattern.sub(replace, text)
        return text

    def normalise_with_offsets(self, text: str) -> MappedText:
        mapped = MappedText(text, list(range(len(text))), list(range(1, len(text) + 1)))
        for step in _UNICODE_STEPS:
            mapped = mapped.after(step)
        mapped = MappedText(self._fold_case(mapped.text), mapped.starts, mapped.ends)
        for step in self._steps:
            mapped = mapped.after(step)
        return mapped
