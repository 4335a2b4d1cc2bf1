"""What a model is shown in each epoch: labelled rows, or a teacher's view of those and of more text."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from inference.scorer import Scores
from schemas.verdict import LABELS
from training.edits import edited_texts
from training.examples import NOT_CLEAN, PARTIAL_LABELS, Example
from training.recipe import Distil, Fit
from training.splits import Splits

# In a draw of extra text, a surely clean one has this weight against a surely abusive one's 1.
_CLEAN_WEIGHT = 0.15

Teach = Callable[[Sequence[str]], Scores]


class Lesson(NamedTuple):
    examples: Sequence[Example]
    targets: Scores
    """For each example, the weight in the loss of each of PARTIAL_LABELS."""


def labelled_lesson(examples: Sequence[Example], fit: Fit) -> Lesson:
    """Rare labels weigh more: not at all at a `class_balance` of 0, and as much as the rest at 1."""
    targets = np.array(
        [[row.label == label for label in range(len(PARTIAL_LABELS))] for row in examples], float
    )
    counts = targets.sum(0)
    counts[NOT_CLEAN] = counts[1:].sum()
    weights = (targets @ np.maximum(counts, 1) ** -fit.class_balance)[:, None]
    weights /= weights[weights > 0].mean()
    uniform = np.array([*[1 / len(LABELS)] * len(LABELS), 0])
    return Lesson(examples, weights * ((1 - fit.label_smoothing) * targets + fit.label_smoothing * uniform))


def distilled_lessons(
    labelled: Lesson, splits: Splits, teach: Teach, settings: Distil, fit: Fit
) -> list[Lesson]:
    """One for each epoch: every labelled row, and a fresh draw of unlabelled and of edited texts."""

    def targets_for(texts: Sequence[str]) -> Scores:
        return np.pad(teach(texts), ((0, 0), (0, 1))) if texts else np.empty((0, len(PARTIAL_LABELS)))

    chance = random.Random(fit.seed)
    texts = [*(example.text for example in labelled.examples), *splits.unlabelled]
    taught = targets_for(texts)
    count = len(labelled.examples)
    mixed = settings.label_share * labelled.targets + (1 - settings.label_share) * taught[:count]
    weights = (_CLEAN_WEIGHT + (1 - _CLEAN_WEIGHT) * (1 - taught[:, 0])).tolist()

    lessons = []
    for _ in range(fit.epochs):
        # Weighted, and without repeats.
        ranked = sorted(range(count, len(texts)), key=lambda index: chance.expovariate(weights[index]))
        drawn = ranked[: settings.unlabelled_per_epoch]
        # An edit can turn a training text into a dev or test text.
        edited = list(filter(splits.allows, edited_texts(texts, weights, settings.edited_per_epoch, chance)))
        extra = [Example(text) for text in (*(texts[index] for index in drawn), *edited)]
        targets = np.concatenate([mixed, taught[drawn], targets_for(edited)])
        lessons.append(Lesson([*labelled.examples, *extra], targets))
    return lessons
