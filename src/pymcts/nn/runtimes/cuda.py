"""Feeds a GPU: a few fixed batch shapes, each with a pinned buffer and a CUDA graph.

A small net's time there goes on launching kernels, and a graph launches them all at once.
"""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pymcts.nn.runtimes.base import Reply, to_rows
from pymcts.search import Observations

Work = Callable[[], tuple[Tensor, Tensor]]

_FEWEST_ROWS = 16
_WARM_UP_RUNS = 3  # cuDNN picks its algorithms and allocates in these, which no graph may do


@dataclass(frozen=True)
class _Shape:
    host: Tensor
    on_device: Tensor
    work: Work
    """Reads `on_device`. The next run may overwrite its results."""


class FixedShapes:
    """Pads each batch to a power of two. Observations travel as bytes while that loses nothing."""

    def __init__(
        self, forward: Callable[[Tensor], tuple[Tensor, Tensor]], device: torch.device, graphs: bool
    ) -> None:
        self._forward = forward
        self._device = device
        self._graphs = graphs
        self._dtype = torch.uint8
        self._shapes: dict[int, _Shape] = {}
        self._lock = threading.Lock()  # two searches may share an evaluator, and so its buffers

    def __call__(self, observations: Observations) -> Reply:
        with self._lock, torch.inference_mode():
            shape = self._stage(observations)
            shape.on_device.copy_(shape.host, non_blocking=True)
            logits, values = shape.work()
            # Only here does the thread wait. Meanwhile the engine fills the next batch.
            rows = len(observations)
            return to_rows(logits[:rows]).copy(), to_rows(values[:rows]).copy()

    def _stage(self, observations: Observations) -> _Shape:
        size = max(1 << (len(observations) - 1).bit_length(), _FEWEST_ROWS)
        if size not in self._shapes:
            self._shapes[size] = self._new_shape((size, *observations.shape[1:]))
        staged = self._shapes[size].host.numpy()[: len(observations)]
        with np.errstate(invalid="ignore"):
            np.copyto(staged, observations, casting="unsafe")
        if self._dtype == torch.uint8 and not np.array_equal(staged, observations):
            self._dtype = torch.float32
            self._shapes.clear()
            return self._stage(observations)
        return self._shapes[size]

    def _new_shape(self, size: tuple[int, ...]) -> _Shape:
        host = torch.zeros(size, dtype=self._dtype, pin_memory=self._device.type == "cuda")
        on_device = host.to(self._device, copy=True)

        def work() -> tuple[Tensor, Tensor]:
            return self._forward(on_device)

        if self._graphs:
            work()  # so that the module's own error is not taken for the graph's
            try:
                return _Shape(host, on_device, record(work, self._device))
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                warnings.warn(f"this module runs without CUDA graphs: {cause}", stacklevel=1)
                self._graphs = False
        return _Shape(host, on_device, work)


def record(work: Work, device: torch.device) -> Work:
    """Captures `work` as a CUDA graph, and returns what replays it."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(stream):
        for _ in range(_WARM_UP_RUNS):
            work()
        # A trainer may be using the GPU from another thread.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            results = work()

    def replay() -> tuple[Tensor, Tensor]:
        graph.replay()
        return results

    return replay
