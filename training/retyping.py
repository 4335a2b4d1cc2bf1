"""Copies of a lesson's rows as people type to get past a filter. A copy keeps its row's answers."""

import random
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from inference import disguises
from schemas.verdict import TRAITS
from training.examples import Example
from training.lessons import Lesson, joined
from training.recipe import Augment
from training.splits import Splits

# Those that the normaliser can't undo. A habit touches every word; a trick, mostly the rude ones.
_HABITS = (*[disguises.without_diacritics] * 4, *[disguises.teencode] * 2)
_TRICKS = (
    *[disguises.masked] * 3,
    disguises.spaced,
    disguises.spaced,
    disguises.stretched,
    disguises.teencode,
)
_WORD = re.compile(r"\w+")
_LONGEST_WORDS = 30
_BURIED_WORDS = 14
_PAGE_WORDS = (25, 70)
_PLAINLY_CLEAN = 0.05


class Retyper:
    def __init__(self, examples: Sequence[Example], seed: int) -> None:
        self._chance = random.Random(seed)
        uses, marked = Counter[str](), Counter[str]()
        for row in examples:
            if row.marked is not None:
                for word in _WORD.finditer(row.text):
                    uses[word[0].lower()] += 1
                    marked[word[0].lower()] += word.start() in row.marked
        self._rude = {word for word, count in marked.items() if count >= max(2, 0.4 * uses[word])}

    def disguised(self, row: Example) -> Example:
        chance = self._chance
        habits = [chance.choice(_HABITS) for _ in range(chance.choice((0, 0, 0, 1, 1, 1, 1, 2)))]
        trick = chance.choice(_TRICKS) if not habits or chance.random() < 0.1 else None
        # Innocent words get tricks too, or the trick itself would be learnt as abuse.
        innocent_share = chance.choice((0, 0.1) if trick is disguises.masked else (0, 0.1, 0.3, 1))
        text, marked, done = "", list[int](), 0
        for match in _WORD.finditer(row.text):
            word = match[0]
            if trick and chance.random() < (0.85 if word.lower() in self._rude else innocent_share):
                word = trick(word, chance)
            for habit in habits:
                word = habit(word, chance) or word
            for typed, at in ((row.text[done : match.start()], done), (word, match.start())):
                if row.marked and at in row.marked:
                    marked += range(len(text), len(text) + len(typed))
                text += typed
            done = match.end()
        marked += (at - done + len(text) for at in row.marked or () if at >= done)
        return row._replace(text=text + row.text[done:], marked=None if row.marked is None else tuple(marked))

    def buried(self, row: Example, polite: Sequence[str]) -> Example:
        """Among clean texts, so that one insult is still found in a full window."""
        chance = self._chance
        wanted, page = chance.randint(*_PAGE_WORDS), list[str]()
        while sum(len(text.split()) for text in page) < wanted - len(row.text.split()):
            page.append(chance.choice(polite))
        at = chance.choice((len(page), chance.randint(0, len(page))))
        shift = sum(len(text) + 1 for text in page[:at])
        marked = None if row.marked is None else tuple(shift + offset for offset in row.marked)
        return row._replace(text=" ".join([*page[:at], row.text, *page[at:]]), marked=marked)

    def with_copies(self, lesson: Lesson, splits: Splits, settings: Augment) -> Lesson:
        lengths = np.array([len(row.text.split()) for row in lesson.examples])
        abusiveness = lesson.abusiveness()
        weights = lesson.draw_weights() * ~np.isnan(abusiveness)

        def draw(count: int, longest: int) -> Lesson:
            usable = (weights * (lengths <= longest)).tolist()
            return lesson.rows(
                self._chance.choices(range(len(usable)), usable, k=count) if any(usable) else []
            )

        polite: dict[str, list[str]] = {}
        for at in np.flatnonzero(
            (abusiveness < _PLAINLY_CLEAN) & (lengths > 0) & (lengths <= _BURIED_WORDS)
        ).tolist():
            polite.setdefault(lesson.examples[at].language, []).append(lesson.examples[at].text)
        disguised = draw(settings.disguised_per_epoch, _LONGEST_WORDS)
        buried = draw(settings.buried_per_epoch, _BURIED_WORDS)
        buried = buried.rows([at for at, row in enumerate(buried.examples) if row.language in polite])
        buried.traits[:, TRAITS.index("constructive")] = np.nan
        originals = joined(disguised, buried)
        copies = originals._replace(
            examples=[
                *map(self.disguised, disguised.examples),
                *(self.buried(row, polite[row.language]) for row in buried.examples),
            ]
        )
        new = [
            at
            for at, (copy, original) in enumerate(zip(copies.examples, originals.examples, strict=True))
            if copy.text != original.text and splits.allows(copy.text)
        ]
        return joined(lesson, copies.rows(new))
