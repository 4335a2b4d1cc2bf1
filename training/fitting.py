"""The training loop."""

import math
import random
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from inference.batching import batches_by_length, pad
from inference.encoding import Window
from inference.scorer import Scores
from inference.xbert import XBert
from schemas.errors import ModelError
from schemas.verdict import LABELS
from training.calibration import calibrate
from training.recipe import Fit

# Batches are cut from this many shuffled batches' worth of rows, sorted by length: little padding,
# and still a new mix in each epoch.
_BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Encoded:
    windows: Sequence[Window]
    targets: Scores
    """A row of probabilities by label for each window. A row's sum is its weight in the loss."""


def fit(model: XBert, epochs: Sequence[Encoded], dev: Encoded, settings: Fit, progress: Progress) -> None:
    """Leave `model` on the CPU, with the last epoch's weights."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device)
    shuffler = random.Random(settings.seed)
    steps = sum(math.ceil(len(rows.windows) / settings.batch_size) for rows in epochs)
    optimiser, schedule = _optimiser(model, settings, steps)
    mixed = _uses_bf16(settings, device)

    task = progress.add_task("Training", total=steps)
    for epoch, train in enumerate(epochs, 1):
        model.train()
        for batch in _shuffled_batches(train.windows, settings.batch_size, shuffler):
            with torch.autocast(device, torch.bfloat16, enabled=mixed), _attention_kernel(device):
                logits = _forward(model, [train.windows[index] for index in batch])
            targets = torch.from_numpy(train.targets[batch]).to(device, torch.float32)
            loss = functional.cross_entropy(logits.float(), targets)
            if not loss.isfinite():
                raise ModelError("Training diverged. Try a lower learning rate")
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            progress.update(task, advance=1, description=f"Epoch {epoch}")
        score = calibrate(predict(model, dev.windows), dev.targets.argmax(1)).macro_f1
        progress.console.print(f"Epoch {epoch}: dev macro-F1 {100 * score:.2f}")
    model.cpu().eval()


def predict(model: XBert, windows: Sequence[Window]) -> NDArray[np.float32]:
    model.eval()
    logits = np.empty((len(windows), len(LABELS)), np.float32)
    with torch.inference_mode():
        for batch in batches_by_length(windows, 2048, padded=True):
            logits[batch] = _forward(model, [windows[index] for index in batch]).cpu().numpy()
    return logits


def _forward(model: XBert, windows: Sequence[Window]) -> Tensor:
    device = model.encoder.positions.device
    logits: Tensor = model(*(torch.from_numpy(array).to(device) for array in pad(windows)))
    return logits


def _attention_kernel(device: str) -> AbstractContextManager[object]:
    """On a CPU, the fused kernel's backward pass takes half of a step's time."""
    return sdpa_kernel(SDPBackend.MATH) if device == "cpu" else nullcontext()


def _uses_bf16(settings: Fit, device: str) -> bool:
    if settings.precision != "auto":
        return settings.precision == "bf16"
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def _optimiser(
    model: XBert, settings: Fit, steps: int
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    # Wider encoders need smaller steps: 1e-4 at 384, 2.5e-5 at 768.
    rate = settings.learning_rate or min(1e-4 * (384 / model.architecture.hidden_size) ** 2, 1e-3)
    embeddings = model.encoder.tokens.weight
    others = [parameter for parameter in model.parameters() if parameter is not embeddings]
    groups: list[dict[str, Any]] = [
        {"params": [embeddings], "lr": rate * settings.embedding_rate_factor},
        {"params": [matrix for matrix in others if matrix.ndim > 1]},
        {"params": [vector for vector in others if vector.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, rate, weight_decay=settings.weight_decay, fused=True)
    rising = max(1, int(steps * settings.warm_up))
    return optimiser, torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / rising, (steps - step) / max(1, steps - rising))
    )


def _shuffled_batches(windows: Sequence[Window], size: int, shuffler: random.Random) -> list[list[int]]:
    order = shuffler.sample(range(len(windows)), len(windows))
    pool = size * _BATCHES_SORTED_TOGETHER
    for start in range(0, len(order), pool):
        order[start : start + pool] = sorted(order[start : start + pool], key=lambda i: len(windows[i]))
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    return shuffler.sample(batches, len(batches))
