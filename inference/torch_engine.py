"""The torch engine: the model stays on the GPU in half precision. On a CPU it runs in single precision."""

from collections.abc import Sequence

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from inference.batching import pad
from inference.checkpoint import WEIGHTS, Checkpoint
from inference.encoding import Window
from inference.xbert import XBert


def cuda_is_available() -> bool:
    return torch.cuda.is_available()


def load_xbert(checkpoint: Checkpoint) -> XBert:
    """Matrices are stored as int8, a column for each output, beside a `scale` for each column."""
    weights = safetensors.torch.load(checkpoint.read(WEIGHTS))
    for name in [name for name in weights if name.endswith(".int8")]:
        owner = name.removesuffix(".int8")
        matrix = weights.pop(name) * weights.pop(f"{owner}.scale")
        weights[f"{owner}.weight"] = matrix if owner == "encoder.tokens" else matrix.T.contiguous()
    with torch.device("meta"):
        model = XBert(checkpoint.manifest.architecture)
    model.load_state_dict(weights, assign=True)
    return model.eval()


class TorchEngine:
    padded = True
    concurrency = 1

    def __init__(self, checkpoint: Checkpoint, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        on_gpu = device == "cuda"
        self.name = "torch-cuda-fp16" if on_gpu else "torch-cpu-fp32"
        self.token_budget = 32_768 if on_gpu else 1024
        self._device = device
        self._model = load_xbert(checkpoint).to(device, torch.float16 if on_gpu else torch.float32)

    def logits(self, windows: Sequence[Window]) -> NDArray[np.float32]:
        try:
            with torch.inference_mode():
                tokens, mask = (torch.from_numpy(array).to(self._device) for array in pad(windows))
                logits: NDArray[np.float32] = self._model(tokens, mask).float().cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise MemoryError from error
        return logits
