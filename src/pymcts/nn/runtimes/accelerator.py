"""Feeds an accelerator with batches of a few fixed sizes.

CUDA keeps a graph for each size, and MPS a compiled program, so there must not be many sizes. A
graph includes the copies to and from the device, so a batch costs one launch and no torch call.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pymcts.nn.model import Pair
from pymcts.nn.runtimes.cuda import open_stream
from pymcts.search.evaluators import MANY_ACTIONS, NewReply, Observations

_FEWEST_ROWS = 16
_FINEST_STEP = 128  # Up to about this many rows, a call takes as long as one of a single row.
_PREPARED_EIGHTHS = 1, 2, 4, 6  # the sizes that `prepare` captures, in eighths of a full batch
_FEWEST_LEGAL = 64  # The room for each row's legal moves. It doubles where a batch needs more.


def padded_rows(rows: int) -> int:
    """A power of two for a small batch. A large one grows by at most a quarter."""
    power = max(1 << (rows - 1).bit_length(), _FEWEST_ROWS)
    step = min(power, max(power // 8, _FINEST_STEP))
    return -(-rows // step) * step or _FEWEST_ROWS


class _Size(NamedTuple):
    """`work` reads the first two arrays and writes the other two. All are on the host."""

    inputs: NDArray[Any]
    """Rows beyond the batch hold earlier positions, since a net may fail on made-up ones."""
    legal: NDArray[np.int32]
    logits: NDArray[np.float32]
    values: NDArray[np.float32]
    work: Callable[[], None]
    held: object
    """Keeps alive the tensors that the graph reads, in case the module lets go of them."""


class FixedSizes:
    """Runs `forward` on padded batches. Bytes are sent as bytes, and converted on the device."""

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
        self._padded: list[int] = []  # after `prepare`, the size that serves each number of rows
        self._lock = threading.RLock()  # Two searches may share an evaluator, and so its buffers.
        # A game may itself search during `meanwhile`. Such a nested call gets buffers of its own.
        self._depth = 0

    def __call__(
        self,
        observations: Observations,
        legal: NDArray[np.int32] | None = None,
        meanwhile: Callable[[], object] = tuple,
    ) -> NewReply:
        """With `legal`, the reply has only the logits at those places of the flattened batch."""
        rows = count = len(observations)
        padded = self._padded[rows] if rows < len(self._padded) else padded_rows(rows)
        room = 0
        if legal is not None:
            count = len(legal)
            # How many legal moves the buffer holds: a power of two for each row.
            room = padded * max(1 << (count // padded).bit_length(), _FEWEST_LEGAL)
        with self._lock:
            key = padded, room, observations.shape[1:], observations.dtype, self._depth
            if (size := self._sizes.get(key)) is None:
                size = self._sizes[key] = self._new_size(observations, padded, room)
            size.inputs[:rows] = observations
            if legal is not None:
                size.legal[:count] = legal
            self._depth += 1
            try:
                self._stream.run(size.work, meanwhile, rows)
            finally:
                self._depth -= 1
            return NewReply(size.logits[:count].copy(), size.values[:rows].copy())

    def prepare(self, full_batch: Observations) -> None:
        """Captures a few sizes now, which then serve all batches up to this one's."""
        most = len(full_batch)
        sizes = sorted({padded_rows(most * each // 8) for each in (*_PREPARED_EIGHTHS, 8)})
        self._padded = [min(size for size in sizes if size >= rows) for rows in range(most + 1)]
        for size in sizes:
            if self(full_batch[:size]).logits.shape[-1] >= MANY_ACTIONS:
                self(full_batch[:size], np.zeros(1, np.int32))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No batch runs meanwhile, and later ones see all that was written to the weights."""
        with self._lock:
            yield
            self._stream.catch_up()

    @torch.inference_mode()
    def _new_size(self, observations: Observations, rows: int, room: int) -> _Size:
        # `work` must not hold `self`, since that cycle would keep the graphs alive.
        forward, device, is_async = self._forward, self._device, self._stream.is_async
        first = np.resize(observations[:1], (rows, *observations.shape[1:]))
        inputs = _on_host(torch.from_numpy(first), device)
        legal = _on_host(torch.zeros(room, dtype=torch.int32, device="cpu"), device)
        replies: list[Tensor] = []

        @torch.inference_mode()
        def work() -> None:
            logits, values = forward(inputs.to(device, non_blocking=is_async, copy=True).float())
            if room:
                logits = logits.flatten().index_select(0, legal.to(device, non_blocking=is_async))
            outputs = [x.reshape(x.shape or 1).float().contiguous() for x in (logits, values)]
            if not replies:
                replies.extend(_on_host(each.cpu(), device) for each in outputs)
            for reply, output in zip(replies, outputs, strict=True):
                reply.copy_(output, non_blocking=is_async)

        repeat = self._stream.record(work, replies, rows)
        logits, values = (each.numpy() for each in replies)
        return _Size(inputs.numpy(), legal.numpy(), logits, values, repeat, self._holdings())


def _on_host(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy that is pinned on CUDA, so that the card reads and writes it by itself."""
    if device.type != "cuda":
        return tensor.clone()
    with torch.cuda.device(device):  # Otherwise pinning would start the first GPU too.
        return tensor.pin_memory()
