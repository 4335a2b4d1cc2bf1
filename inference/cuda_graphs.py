"""Record work on the GPU as a CUDA graph, so that a replay costs one launch instead of hundreds."""

from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraphs:
    """Its graphs share their working memory, so they must be replayed on one stream."""

    def __init__(self) -> None:
        self._memory = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def record(self, work: Callable[[], Tensor]) -> Callable[[], Tensor]:
        # A first run, off the default stream, lets cuBLAS set itself up outside the recording.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._memory, stream=self._stream):
            result = work()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay
