"""Two exact ways to keep a large table in little memory.

Rows are packed on the CPU. They are unpacked wherever the table lies, in operations whose sizes are
known beforehand, so that an accelerator is never waited for.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pymcts.nn import send

BLOCK_BYTES = 2**24  # About as much is unpacked at once.


class NarrowColumns(NamedTuple):
    """Floats whose columns are each kept in a bit, a byte or 32 bits: the fewest that hold them."""

    widths: Tensor  # [*row shape], in bits; always on the CPU
    bits: Tensor  # [N, ceil(such columns / 8)]
    bytes: Tensor  # [N, such columns]
    floats: Tensor  # [N, such columns]

    @classmethod
    def of(cls, table: Tensor, widths: Tensor | None = None) -> Self:
        flat = table.flatten(1).numpy()
        if widths is None:
            with np.errstate(invalid="ignore"):
                as_bytes = flat.astype(np.uint8)
            narrow = np.where(as_bytes.max(0, initial=0) > 1, 8, 1)
            found = np.where((as_bytes == flat).all(0), narrow, 32).astype(np.uint8)
            widths = torch.from_numpy(found).view(table.shape[1:])
        bits, small, floats = (flat.compress(widths.numpy().ravel() == n, 1) for n in (1, 8, 32))
        parts = np.packbits(bits != 0, 1, "little"), small.astype(np.uint8), floats
        return cls(widths, *map(torch.from_numpy, parts))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        widths = torch.stack([part.widths for part in parts]).amax(0)
        alike = [piece for part in parts for piece in part._widened(widths)]
        return cls(widths, *(torch.cat(each) for each in zip(*(p[1:] for p in alike), strict=True)))

    def rows(self, which: Tensor | slice) -> Self:
        return type(self)(self.widths, *(part[which] for part in self[1:]))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.widths, *(part.to(device) for part in self[1:]))

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self[1:])

    def unpacked(self) -> Tensor:
        device, widths = self.bits.device, self.widths.flatten()
        masks = send(2 ** torch.arange(8, dtype=torch.uint8), device)
        bits = (self.bits.unsqueeze(2) & masks).flatten(1)[:, : int((widths == 1).sum())] != 0
        table = torch.cat([bits.float(), self.bytes.float(), self.floats], 1)
        if (widths.diff().to(torch.int8) < 0).any():
            table = table.index_select(1, send(widths.argsort(stable=True).argsort(), device))
        return torch.unflatten(table, 1, self.widths.shape)

    def _widened(self, widths: Tensor) -> list[Self]:
        if torch.equal(widths, self.widths):
            return [self]
        step = max(BLOCK_BYTES // (4 * widths.numel()), 1)
        blocks = (self.rows(slice(at, at + step)) for at in range(0, len(self.bits) or 1, step))
        return [self.of(block.unpacked(), widths) for block in blocks]


class SparseRows(NamedTuple):
    """Rows of which only some entries are listed, in the order of their columns. The rest are 0."""

    starts: Tensor  # [N + 1]: where each row's entries begin, and where the last row's end
    columns: Tensor  # [entries], int16, read as unsigned
    values: Tensor  # [entries]
    width: int
    longest: int  # No row has more entries.

    @classmethod
    def of(cls, table: Tensor, listed: Tensor) -> Self:
        places = np.flatnonzero(listed.numpy())
        values = table.flatten()[torch.from_numpy(places)]
        return cls._at(places, values, *table.shape)

    @classmethod
    def _at(cls, places: np.ndarray, values: Tensor, rows: int, width: int) -> Self:
        """`places` are indices into the flattened table, in rising order."""
        starts = places.searchsorted(np.arange(rows + 1) * width)
        columns = torch.from_numpy((places % max(width, 1)).astype(np.int16))
        return cls.from_entries(torch.from_numpy(starts), columns, values, width)

    @classmethod
    def from_entries(cls, starts: Tensor, columns: Tensor, values: Tensor, width: int) -> Self:
        return cls(starts, columns, values, width, int(np.diff(starts.numpy()).max(initial=0)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        counts = torch.cat([parts[0].starts[:1], *(part.starts.diff() for part in parts)])
        columns = torch.cat([part.columns for part in parts])
        values = torch.cat([part.values for part in parts])
        return cls.from_entries(counts.cumsum(0), columns, values, parts[0].width)

    def last(self, count: int) -> Self:
        starts = self.starts[len(self.starts) - 1 - count :]
        first = int(starts[0])
        return self._replace(
            starts=starts - first, columns=self.columns[first:], values=self.values[first:]
        )

    def to(self, device: torch.device) -> Self:
        entries = self.starts.to(device), self.columns.to(device), self.values.to(device)
        return type(self)(*entries, self.width, self.longest)

    @property
    def nbytes(self) -> int:
        return self.starts[1:].nbytes + self.columns.nbytes + self.values.nbytes

    def unpacked(self, which: Tensor) -> tuple[Tensor, Tensor]:
        """Those rows, and a mask of their entries."""
        places = self.starts[which].unsqueeze(1) + torch.arange(self.longest, device=which.device)
        is_padding = places >= self.starts[which + 1].unsqueeze(1)
        places.masked_fill_(is_padding, 0)
        # The padding is written to a spare column, which is then cut off.
        columns = (self.columns[places].long() & 0xFFFF).masked_fill_(is_padding, self.width)
        table = self.values.new_zeros(len(which), self.width + 1)
        listed = torch.zeros_like(table, dtype=torch.bool).scatter_(1, columns, ~is_padding)
        return table.scatter_(1, columns, self.values[places])[:, :-1], listed[:, :-1]

    def padded_columns(self) -> Tensor:
        """[N, longest]: equal for rows that list the same columns."""
        table = torch.full((len(self.starts) - 1, self.longest), -1, dtype=torch.int16)
        is_entry = torch.arange(self.longest) < self.starts.diff().unsqueeze(1)
        return table.masked_scatter_(is_entry, self.columns)

    def means(self, group: Tensor, counts: Tensor) -> Self:
        """The mean of each group's rows. A row whose group is `len(counts)` is left out."""
        groups = group.repeat_interleave(self.starts.diff())
        is_kept = groups < len(counts)
        places = (groups * self.width + (self.columns.long() & 0xFFFF))[is_kept]
        places, entry = torch.unique(places, return_inverse=True)
        sums = self.values.new_zeros(len(places)).index_add_(0, entry, self.values[is_kept])
        means = sums / counts[places // max(self.width, 1)]
        return self._at(places.numpy(), means, len(counts), self.width)
