"""The replay window: the newest samples, in a ring on the learner's device."""

import logging
import math
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from pymcts.nn.devices import CPU, free_memory, send
from pymcts.training.config import DataConfig
from pymcts.training.samples import PackedSamples, Samples

log = logging.getLogger("pymcts")

# A new ring needs a new graph too, so it gets room for this many times its present samples.
_ROOM_TO_GROW = 4
_GOLDEN_SECTION = (5**0.5 - 1) / 2


class Window:
    """Rows are numbered from the oldest, so nothing depends on where in the ring they lie."""

    def __init__(self, layout: PackedSamples, device: torch.device) -> None:
        """`layout` shows the columns. None of its rows are taken."""
        self.size = 0
        self.ring = layout.last(0).to(device)
        self.rings_made = 0
        """The ring is replaced only when it has to grow, or to widen."""
        self._device, self._first = device, 0
        self._counts: Counter[int] = Counter()  # the rows of each iteration
        self._cursor = torch.zeros(4, dtype=torch.long, device=device)
        self._device_bytes = math.inf if device == CPU else free_memory(device) / 2

    @property
    def first_iteration(self) -> int:
        return min(self._counts, default=0)

    def slide(self, new: PackedSamples, iteration: int, config: DataConfig) -> None:
        """Adds an iteration's samples, and drops those that are now too old.

        It keeps older samples rather than fall below `warm_up`, where training would silently stop.
        """
        widest = new.last(0).widened_to(self.ring)
        size = most = most_samples(config, widest)
        if config.window_iterations is not None:
            span = max(config.window_iterations, math.ceil(config.window_share * iteration))
            recent = sum(rows for each, rows in self._counts.items() if each > iteration - span)
            size = min(size, max(recent + new.size, config.warm_up))
        if min(size, self.size + new.size) * widest.row_bytes > self._device_bytes:
            if self.size * widest.row_bytes < self._device_bytes - widest.row_bytes:
                log.warning("the window has filled half of %s, and grows no more", self._device)
            size = int(self._device_bytes // widest.row_bytes)
        self.add(new, size, room=int(min(most, self._device_bytes / widest.row_bytes)))

    def add(self, new: PackedSamples, size: int, room: int = 0) -> None:
        """Keeps the newest `size` rows. A ring that has to be rebuilt may take up to `room`."""
        new = new.last(size)
        self._drop_oldest(max(self.size + new.size - size, 0))
        iterations, rows = np.unique(new.columns["iterations"].numpy(), return_counts=True)
        self._counts.update(dict(zip(iterations.tolist(), rows.tolist(), strict=True)))
        size, new = self.size + new.size, new.widened_to(self.ring)
        if size > self.ring.size or not self.ring.could_hold(new):
            new = PackedSamples.join([self.contents().to(CPU), new])
            rows_held = max(size, min(_ROOM_TO_GROW * size, room))
            self.ring = new.last(0)  # frees the old ring first
            self.ring = replace(new, columns=self._empty_columns(new, rows_held))
            self._first = self.size = 0
            self.rings_made += 1
        places = self._places(self.size, size)
        for name, column in new.to(self._device).columns.items():
            self.ring.columns[name].index_copy_(0, places, column)
        self.size = size

    def contents(self) -> PackedSamples:
        return self.ring.rows(self._places(0, self.size))

    def column(self, name: str) -> Tensor:
        return self.ring.columns[name][self._places(0, self.size)]

    def set_column(self, name: str, column: Tensor) -> None:
        self.ring.columns[name].index_copy_(0, self._places(0, self.size), column.to(self._device))

    def spread_over_newest(self, newest: int, rows: int) -> Samples:
        """At most `rows`, evenly spaced."""
        newest = min(newest, self.size) or self.size
        return self.ring.unpacked(self._places(self.size - newest, self.size, -(-newest // rows)))

    def shuffle(self) -> None:
        """Begins an order for `draw`, which takes every row once before it takes any again.

        It steps by the golden section of the window, so each batch is spread evenly over all games.
        """
        size = self.size
        stride = next(n for n in count(int(_GOLDEN_SECTION * size)) if math.gcd(n, size) == 1)
        cursor = torch.tensor([self._first, size, stride, int(torch.randint(size, ()))])
        self._cursor.copy_(send(cursor, self._device))

    def draw(self, positions: int, length: int) -> Samples:
        """`length` consecutive rows from each of so many positions. It does not read the device."""
        first, size, stride, taken = self._cursor
        rows = (torch.arange(positions, device=self._device) + taken) * stride
        taken.add_(positions).remainder_(size)
        if length > 1:
            rows = (rows.unsqueeze(1) + torch.arange(length, device=self._device)).flatten()
        return self.ring.unpacked((rows % size + first) % self.ring.size)

    def _empty_columns(self, like: PackedSamples, rows: int) -> dict[str, Tensor]:
        return {
            name: torch.empty(rows, *column.shape[1:], dtype=column.dtype, device=self._device)
            for name, column in like.columns.items()
        }

    def _places(self, start: int, stop: int, step: int = 1) -> Tensor:
        rows = torch.arange(start, stop, step, device=self._device)
        return (rows + self._first) % max(self.ring.size, 1)

    def _drop_oldest(self, rows: int) -> None:
        self._first, self.size = (self._first + rows) % max(self.ring.size, 1), self.size - rows
        for iteration in sorted(self._counts):
            dropped = min(rows, self._counts[iteration])
            self._counts[iteration] -= dropped
            rows -= dropped
        self._counts = +self._counts


def most_samples(config: DataConfig, like: PackedSamples) -> int:
    """How many such samples the window may hold. Refuses settings that would end training."""
    fitting = int(config.window_mb * 2**20 // like.row_bytes)
    needed = config.window_samples or config.warm_up
    if needed > fitting:
        raise ValueError(
            f"{needed:,} samples of this game take {needed * like.row_bytes / 2**20:,.3g} MB; "
            f"raise data.window_mb from {config.window_mb:g}"
        )
    return config.window_samples or fitting
