"""Feeds an accelerator with batches of a few fixed sizes.

CUDA replays a graph for each size, and MPS compiles and keeps one, so there must not be many.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from pymcts.nn.model import Pair
from pymcts.nn.runtimes.cuda import CudaStream, Work
from pymcts.search import NewReply, Observations

_FEWEST_ROWS = 16
_FINEST_STEP = 128  # Up to about this many rows, a call takes as long as one of a single row.


def padded_rows(rows: int) -> int:
    """A power of two for a small batch. A large one grows by at most a quarter."""
    power = max(1 << (rows - 1).bit_length(), _FEWEST_ROWS)
    step = min(power, max(power // 8, _FINEST_STEP))
    return -(-rows // step) * step or _FEWEST_ROWS


class _DefaultStream:
    """What `CudaStream` does, for a device with neither streams nor graphs."""

    @contextmanager
    def active(self) -> Iterator[None]:
        yield

    def record(self, work: Work) -> Work:
        return work

    def fetch(self, logits: Tensor, values: Tensor) -> Pair:
        return logits.to("cpu", copy=True), values.to("cpu", copy=True)

    def catch_up(self) -> None:
        pass


class _Size(NamedTuple):
    inputs: Tensor
    work: Work
    """Reads `inputs`. Any later work may overwrite its results."""
    held: object
    """What the module held at the capture. A graph reads it, though the module may let it go."""


class FixedSizes:
    """Runs `forward` on padded batches. They travel as they come, as bytes or as floats."""

    def __init__(
        self,
        forward: Callable[[Tensor], Pair],
        device: torch.device,
        graphs: bool,
        holdings: Callable[[], object] = tuple,
    ) -> None:
        self._forward, self._holdings = forward, holdings
        self._device = device
        self._stream = CudaStream(device, graphs) if device.type == "cuda" else _DefaultStream()
        self._stream.catch_up()
        self._sizes: dict[tuple[int, ...], _Size] = {}
        self._lock = threading.Lock()  # Two searches may share an evaluator, and so its buffers.

    def __call__(self, observations: Observations) -> NewReply:
        rows = len(observations)
        with self._lock, torch.inference_mode(), self._stream.active():
            sent = torch.from_numpy(observations).to(self._device, non_blocking=True)
            size = self._size(sent)
            size.inputs[:rows] = sent
            if 0 < rows < len(size.inputs):
                size.inputs[rows:] = sent[:1]  # A net may fail on anything but a real position.
            logits, values = size.work()
            # Only here does the thread wait. Meanwhile the engine fills the next batch.
            logits, values = self._stream.fetch(logits[:rows].float(), values[:rows].float())
            return NewReply(logits.numpy(), values.numpy())

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No batch runs meanwhile, and later ones see all that was written to the weights."""
        with self._lock:
            yield
            self._stream.catch_up()

    def _size(self, sent: Tensor) -> _Size:
        shape = padded_rows(len(sent)), *sent.shape[1:]
        if shape not in self._sizes:
            # Not `self._forward`: a cycle through `self` would keep the graphs alive.
            inputs, forward = torch.zeros(shape, device=self._device), self._forward
            if len(sent):
                inputs[:] = sent[:1]
            work = self._stream.record(lambda: forward(inputs))
            self._sizes[shape] = _Size(inputs, work, self._holdings())
        return self._sizes[shape]
