"""Texts in, the model's view of each out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from inference.batching import batches_by_length
from inference.checkpoint import TOKENIZER, Checkpoint, open_checkpoint
from inference.encoding import TextEncoder, Window
from inference.engines import Engine, load_engine
from inference.policy import PROBES, Assessment, choose_label
from inference.spans import toxic_tags, whole_word_spans
from schemas.errors import CheckpointError, ModelError, XbertdError
from schemas.settings import Device
from schemas.verdict import LABELS

Scores = NDArray[np.float64]


def softmax(logits: NDArray[np.floating], temperature: float) -> Scores:
    weights: Scores = np.exp((logits - logits.max(axis=1, keepdims=True)).astype(np.float64) / temperature)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def sigmoid(logits: NDArray[np.floating]) -> Scores:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)


class Scorer:
    def __init__(self, checkpoint: Checkpoint, engine: Engine) -> None:
        self.manifest = checkpoint.manifest
        self.engine = engine
        tokenizer = Tokenizer.from_buffer(checkpoint.read(TOKENIZER))
        self._encoder = TextEncoder(tokenizer, self.manifest.normaliser, self.manifest.architecture)
        self._comment_outputs = len(LABELS) + len(self.manifest.architecture.traits)
        self._threads = ThreadPoolExecutor(engine.concurrency, "engine")

    def assess(self, texts: Sequence[str]) -> list[Assessment]:
        """A long text has the scores of its least clean window, and each trait of its strongest."""
        windows_by_text = self._encoder.encode(texts)
        windows = [window for each in windows_by_text for window in each]
        logits = self._logits(windows)
        if not np.isfinite(logits).all():
            raise ModelError("the model gave NaN or infinite scores")
        manifest = self.manifest
        scores = softmax(logits[:, : len(LABELS)], manifest.temperature).round(6).tolist()
        strengths = sigmoid(logits[:, len(LABELS) : self._comment_outputs]).round(6).tolist()
        assessments = []
        for text, (start, end) in zip(
            texts, pairwise(accumulate(map(len, windows_by_text), initial=0)), strict=True
        ):
            worst = min(scores[start:end])
            traits = dict(
                zip(
                    manifest.architecture.traits,
                    map(max, zip(*strengths[start:end], strict=True)),
                    strict=True,
                )
            )
            label = choose_label(worst, manifest.thresholds)
            spans = []
            # The label gates the spans, and only they need the slower way of encoding.
            if manifest.architecture.span_head and label != "CLEAN":
                abusive = [choose_label(row, manifest.thresholds) != "CLEAN" for row in scores[start:end]]
                spans = self._spans(text, logits[start:end, self._comment_outputs :], abusive)
            assessments.append(Assessment(label, worst, traits, spans))
        return assessments

    def _spans(self, text: str, logits: NDArray[np.float32], abusive: list[bool]) -> list[tuple[int, int]]:
        windows, offsets = self._encoder.encode_with_offsets(text)
        marked: set[int] = set()
        for window, start, row, wanted in zip(
            windows, self._encoder.window_starts(len(offsets)), logits, abusive, strict=True
        ):
            if wanted:
                tags = toxic_tags(
                    row[1 : len(window) - 1].tolist(),
                    self.manifest.thresholds.span,
                    self.manifest.span_transitions,
                )
                marked.update(start + index for index, toxic in enumerate(tags) if toxic)
        return whole_word_spans(text, [offsets[index] for index in sorted(marked)])

    def _logits(self, windows: list[Window]) -> NDArray[np.float32]:
        architecture = self.manifest.architecture
        tokens = architecture.window if architecture.span_head else 0
        logits = np.zeros((len(windows), self._comment_outputs + tokens), np.float32)

        def run(batch: list[int]) -> None:
            try:
                rows = self.engine.logits([windows[index] for index in batch])
                logits[batch, : rows.shape[1]] = rows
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
        scorer.assess(PROBES)
    except Exception as error:
        if isinstance(error, XbertdError) and not isinstance(error, ModelError):
            raise
        raise CheckpointError(f"{folder} can't score: {error}") from error
    return scorer
