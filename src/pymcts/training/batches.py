"""The learner's batches: drawn from the window, and turned by random symmetries."""

import torch

from pymcts.nn.devices import CPU
from pymcts.nn.symmetry import Symmetries
from pymcts.training.samples import Samples, turned
from pymcts.training.window import Window

_BLOCK_BYTES = 2**22  # On the CPU, drawing this much at once costs half as much for each batch.


class Batches:
    """On an accelerator each step draws its own batch, so that the draw is part of its graph."""

    def __init__(self, length: int, symmetries: Symmetries | None, device: torch.device) -> None:
        """A sample is `length` consecutive rows."""
        self._length, self._symmetries, self._device = length, symmetries, device
        self._drawn: list[Samples] = []
        self._left = 0

    def begin(self, window: Window, count: int) -> None:
        window.shuffle()
        self._drawn, self._left = [], count

    def next(self, window: Window, size: int) -> Samples:
        if self._device != CPU:
            return self._draw(window, size)
        if not self._drawn:
            rows = size * self._length
            fitting = _BLOCK_BYTES // (rows * window.ring.unpacked_row_bytes)
            count = max(min(fitting, self._left), 1)
            block = self._draw(window, count * size)
            # Detached, since autograd would forbid a net to change such a view in place.
            self._drawn = [
                {name: column[start : start + rows].detach() for name, column in block.items()}
                for start in range(0, count * rows, rows)
            ]
            self._left -= count
        return self._drawn.pop(0)

    def _draw(self, window: Window, size: int) -> Samples:
        batch = window.draw(size, self._length)
        if self._symmetries is None:
            return batch
        which = torch.randint(self._symmetries.count, [size, 1], device=self._device)
        return turned(batch, self._symmetries, which.expand(-1, self._length).flatten())
