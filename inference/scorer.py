"""Texts in, probabilities out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from inference.batching import batches_by_length
from inference.checkpoint import TOKENIZER, Checkpoint, open_checkpoint
from inference.encoding import TextEncoder, Window
from inference.engines import Engine, load_engine
from schemas.errors import CheckpointError, ModelError, XbertdError
from schemas.settings import Device
from schemas.verdict import LABELS

Scores = NDArray[np.float64]

# Any working model scores these. The long one fills a window.
PROBES = ("", "Chào bạn, hôm nay trời đẹp quá!", "xin chào hello " * 200)


def softmax(logits: NDArray[np.floating], temperature: float) -> Scores:
    weights: Scores = np.exp((logits - logits.max(axis=1, keepdims=True)).astype(np.float64) / temperature)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


class Scorer:
    def __init__(self, checkpoint: Checkpoint, engine: Engine) -> None:
        self.manifest = checkpoint.manifest
        self.engine = engine
        tokenizer = Tokenizer.from_buffer(checkpoint.read(TOKENIZER))
        self._encoder = TextEncoder(tokenizer, self.manifest.normaliser, self.manifest.architecture)
        self._threads = ThreadPoolExecutor(engine.concurrency, "engine")

    def score(self, texts: Sequence[str]) -> Scores:
        """A row of probabilities by label for each text, from its least clean window."""
        windows_by_text = self._encoder.encode(texts)
        logits = self._logits([window for windows in windows_by_text for window in windows])
        if not np.isfinite(logits).all():
            raise ModelError("the model gave NaN or infinite scores")
        scores = softmax(logits, self.manifest.temperature)
        if len(scores) == len(texts):
            return scores
        bounds = np.cumsum([0, *map(len, windows_by_text)])
        return scores[[start + scores[start:end, 0].argmin() for start, end in pairwise(bounds)]]

    def _logits(self, windows: list[Window]) -> NDArray[np.float32]:
        logits = np.empty((len(windows), len(LABELS)), np.float32)

        def run(batch: list[int]) -> None:
            try:
                logits[batch] = self.engine.logits([windows[index] for index in batch])
            except MemoryError:
                if len(batch) == 1:
                    raise ModelError("out of memory on a single window") from None
            else:
                return
            # Outside the handler, whose traceback would keep the failed batch's tensors alive.
            run(batch[: len(batch) // 2])
            run(batch[len(batch) // 2 :])

        batches = batches_by_length(windows, self.engine.token_budget, padded=self.engine.padded)
        list(self._threads.map(run, batches))
        return logits


def load_scorer(folder: Path, device: Device = "auto", threads: int | None = None) -> Scorer:
    """A warm scorer, or a CheckpointError if the checkpoint is damaged or can't score."""
    checkpoint = open_checkpoint(folder)
    try:
        scorer = Scorer(checkpoint, load_engine(checkpoint, device, threads))
        scorer.score(PROBES)
    except Exception as error:
        if isinstance(error, XbertdError) and not isinstance(error, ModelError):
            raise
        raise CheckpointError(f"{folder} can't score: {error}") from error
    return scorer
