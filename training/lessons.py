"""What a model is shown in each epoch: labelled rows, or a teacher's view of those and of more text."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from inference.scorer import Scores
from schemas.verdict import LABELS
from training.augmentation import edited_texts
from training.data import Example, Splits, fingerprint
from training.recipe import Distil, Fit

# In a draw of extra text, a surely clean one has this weight against a surely abusive one's 1.
_CLEAN_WEIGHT = 0.15


class Lesson(NamedTuple):
    texts: Sequence[str]
    targets: Scores


def labelled_lesson(examples: Sequence[Example], class_balance: float) -> Lesson:
    """Rare labels weigh more: not at all at a `class_balance` of 0, and as much as the rest at 1."""
    targets = np.eye(len(LABELS))[[example.label for example in examples]]
    targets *= targets.sum(0) ** -class_balance
    return Lesson([example.text for example in examples], targets / targets.sum(1).mean())


def distilled_lessons(
    splits: Splits, teach: Callable[[Sequence[str]], Scores], settings: Distil, fit: Fit
) -> list[Lesson]:
    """One for each epoch: every labelled row, and a fresh draw of unlabelled and of edited texts."""
    chance = random.Random(fit.seed)
    labelled = labelled_lesson(splits.train, fit.class_balance)
    texts = [*labelled.texts, *splits.unlabelled]
    taught = teach(texts)
    count = len(labelled.texts)
    mixed = settings.label_share * labelled.targets + (1 - settings.label_share) * taught[:count]
    weights = (_CLEAN_WEIGHT + (1 - _CLEAN_WEIGHT) * (1 - taught[:, 0])).tolist()

    lessons = []
    for _ in range(fit.epochs):
        # Weighted, and without repeats.
        ranked = sorted(range(count, len(texts)), key=lambda index: chance.expovariate(weights[index]))
        drawn = ranked[: settings.unlabelled_per_epoch]
        # An edit can turn a training text into a dev or test text.
        edited = edited_texts(texts, weights, settings.edited_per_epoch, chance)
        edited = [text for text in edited if fingerprint(text) not in splits.unseen]
        targets = [mixed, taught[drawn], *([teach(edited)] if edited else [])]
        lessons.append(
            Lesson([*labelled.texts, *(texts[i] for i in drawn), *edited], np.concatenate(targets))
        )
    return lessons
