"""Feeds an accelerator with batches of a few fixed sizes.

CUDA replays a graph for each size, and MPS compiles and keeps one, so there must not be many.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pymcts.nn.model import Pair
from pymcts.nn.runtimes.cuda import open_stream
from pymcts.search import NewReply, Observations

_FEWEST_ROWS = 16
_FINEST_STEP = 128  # Up to about this many rows, a call takes as long as one of a single row.
_PREPARED_EIGHTHS = 1, 2, 4, 6, 8  # of a full batch


def padded_rows(rows: int) -> int:
    """A power of two for a small batch. A large one grows by at most a quarter."""
    power = max(1 << (rows - 1).bit_length(), _FEWEST_ROWS)
    step = min(power, max(power // 8, _FINEST_STEP))
    return -(-rows // step) * step or _FEWEST_ROWS


class _Outputs(NamedTuple):
    """The values and then the logits in one array, so that one copy brings both back."""

    numbers: Tensor
    values_shape: tuple[int, ...]
    logits_shape: tuple[int, ...]
    first_logit: int

    @classmethod
    def of(cls, logits: Tensor, values: Tensor) -> "_Outputs":
        numbers = torch.cat([values.flatten().float(), logits.flatten().float()])
        return cls(
            numbers, tuple(values.shape) or (1,), tuple(logits.shape) or (1,), values.numel()
        )


class _Size(NamedTuple):
    inputs: Tensor
    """Its padding holds earlier positions, since a net may fail on anything but a real one."""
    work: Callable[[], _Outputs]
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
        self._stream = open_stream(device, graphs)
        self._stream.catch_up()
        self._sizes: dict[tuple[object, ...], _Size] = {}
        self._prepared: list[int] = []
        self._lock = threading.Lock()  # Two searches may share an evaluator, and so its buffers.

    def __call__(
        self, observations: Observations, legal: NDArray[np.int32] | None = None
    ) -> NewReply:
        """With `legal`, the reply has only the logits at those places of the flattened batch."""
        rows = len(observations)
        with self._lock, self._stream.active():
            size = self._size(observations)
            size.inputs[:rows].copy_(torch.from_numpy(observations), non_blocking=True)
            numbers, values_shape, logits_shape, first_logit = size.work()
            if legal is not None:
                places = torch.from_numpy(legal).to(self._device, non_blocking=True)
                gathered = numbers[first_logit:].index_select(0, places)
                numbers = torch.cat([numbers[:first_logit], gathered])
            # Only here does the thread wait. Meanwhile the engine fills the next batch.
            reply = self._stream.fetch(numbers, rows).numpy()
        values, logits = reply[:first_logit].reshape(values_shape)[:rows], reply[first_logit:]
        return NewReply(logits.reshape(logits_shape)[:rows] if legal is None else logits, values)

    def prepare(self, full_batch: Observations) -> None:
        """Captures a few sizes now, which then serve all batches up to this one's."""
        rows = len(full_batch)
        self._prepared = sorted({padded_rows(rows * each // 8) for each in _PREPARED_EIGHTHS})
        self._prepared[-1] = padded_rows(rows)
        for size in self._prepared:
            self(full_batch[:size])

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No batch runs meanwhile, and later ones see all that was written to the weights."""
        with self._lock:
            yield
            self._stream.catch_up()

    def _size(self, observations: Observations) -> _Size:
        rows = len(observations)
        rows = next((size for size in self._prepared if size >= rows), 0) or padded_rows(rows)
        key = rows, observations.shape[1:], observations.dtype
        if key not in self._sizes:
            with torch.inference_mode(False):
                sent = torch.from_numpy(observations[:1]).to(self._device)
                inputs = sent.new_zeros(rows, *sent.shape[1:])
                inputs[:] = sent if len(sent) else 0
            forward = self._forward  # Not through `self`: a cycle would keep the graphs alive.

            @torch.inference_mode()
            def work() -> _Outputs:
                # A copy, since a `forward` may write to its input.
                return _Outputs.of(*forward(inputs.to(torch.float32, copy=True)))

            self._sizes[key] = _Size(inputs, self._stream.record(work), self._holdings())
        return self._sizes[key]
