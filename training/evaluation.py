"""Score a checkpoint on labelled texts, through the code that serves it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from inference.policy import Model, judge
from schemas.comment import Comment
from schemas.verdict import LABELS, Label
from training.data import Example

_BATCH = 2048
_RESAMPLES = 2000


class LabelScores(BaseModel):
    precision: float
    recall: float
    f1: float
    rows: int


class Report(BaseModel):
    model_version: str
    rows: int
    accuracy: float
    macro_f1: float
    """Over the labels that the file has or the model gave."""
    macro_f1_interval: tuple[float, float]
    """The central 95% of bootstrap resamples of the rows."""
    labels: dict[Label, LabelScores]
    confusion: list[list[int]]
    """A row for each true label, a column for each label given."""


def _f1(confusion: NDArray[np.int64]) -> NDArray[np.float64]:
    """By label, of one matrix or a stack of them. NaN for a label that is neither present nor given."""
    with np.errstate(invalid="ignore"):
        f1: NDArray[np.float64] = 2 * confusion.diagonal(0, -2, -1) / (confusion.sum(-1) + confusion.sum(-2))
    return f1


def confusion_matrix(truth: Sequence[int], given: Sequence[Label]) -> NDArray[np.int64]:
    cells = np.array(truth) * len(LABELS) + [LABELS.index(label) for label in given]
    return np.bincount(cells, minlength=len(LABELS) ** 2).reshape(len(LABELS), -1)


def macro_f1(confusion: NDArray[np.int64]) -> float:
    return float(np.nanmean(_f1(confusion)))


def evaluate(model: Model, examples: Sequence[Example]) -> Report:
    given: list[Label] = []
    for start in range(0, len(examples), _BATCH):
        comments = [Comment(id="0", text=example.text) for example in examples[start : start + _BATCH]]
        given += [verdict.label for verdict in judge(model, comments)]
    confusion = confusion_matrix([example.label for example in examples], given)
    rows = len(examples)
    # Resampling rows is the same as drawing the matrix's cells from their observed shares.
    resampled = np.random.default_rng(0).multinomial(rows, confusion.ravel() / rows, _RESAMPLES)
    low, high = np.percentile(np.nanmean(_f1(resampled.reshape(-1, *confusion.shape)), -1), [2.5, 97.5])
    f1 = np.nan_to_num(_f1(confusion))
    return Report(
        model_version=model.manifest.version,
        rows=rows,
        accuracy=confusion.trace() / rows,
        macro_f1=macro_f1(confusion),
        macro_f1_interval=(low, high),
        labels={
            label: LabelScores(
                precision=confusion[index, index] / max(confusion[:, index].sum(), 1),
                recall=confusion[index, index] / max(confusion[index].sum(), 1),
                f1=f1[index],
                rows=confusion[index].sum(),
            )
            for index, label in enumerate(LABELS)
        },
        confusion=confusion.tolist(),
    )
