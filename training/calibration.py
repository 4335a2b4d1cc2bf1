"""Make the probabilities mean what they say, and choose the thresholds, on the dev set."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from inference.policy import choose_label
from inference.scorer import Scores, softmax
from schemas.manifest import Thresholds
from training.evaluation import confusion_matrix, macro_f1

_TEMPERATURES = np.geomspace(0.4, 4, 31).round(3).tolist()
_CLEAN_SHIFTS = np.linspace(-1, 3, 41).round(2).tolist()
_THRESHOLDS = [step / 20 for step in range(3, 18)]


class Calibration(NamedTuple):
    temperature: float
    clean_shift: float
    """Added to CLEAN's logit. It undoes the extra weight that training gave to the rare labels."""
    thresholds: Thresholds
    macro_f1: float


def calibrate(logits: NDArray[np.floating], labels: NDArray[np.int64]) -> Calibration:
    def scores(temperature: float, clean_shift: float) -> Scores:
        return softmax(logits + np.array([clean_shift, 0, 0]), temperature)

    def log_loss(setting: tuple[float, float]) -> float:
        clean = scores(*setting)[:, 0]
        return -float(np.log(np.where(labels == 0, clean, 1 - clean) + 1e-9).mean())

    temperature, clean_shift = min(product(_TEMPERATURES, _CLEAN_SHIFTS), key=log_loss)
    thresholds, quality = _best_thresholds(scores(temperature, clean_shift).tolist(), labels.tolist())
    return Calibration(temperature, clean_shift, thresholds, quality)


def _best_thresholds(scores: list[list[float]], labels: list[int]) -> tuple[Thresholds, float]:
    """The middle of the best neighbourhood: on a small dev set, the single best point is mostly luck."""
    grid = [[Thresholds(OFFENSIVE=first, HATE=second) for second in _THRESHOLDS] for first in _THRESHOLDS]
    quality = np.array(
        [
            [macro_f1(confusion_matrix(labels, [choose_label(row, at) for row in scores])) for at in line]
            for line in grid
        ]
    )
    around = sliding_window_view(quality, (3, 3)).mean((2, 3))
    centre = len(_THRESHOLDS) // 2
    first, second = min(np.argwhere(around == around.max()) + 1, key=lambda at: abs(at - centre).sum())
    return grid[first][second], float(quality[first, second])
