"""One player's decisions, laid out in a flat array.

A *sequence* is an action at an information state. Strategies, regrets and values have an entry per
sequence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

EMPTY: Final = -1


@dataclass(frozen=True)
class Infostate:
    """All the situations that a player cannot tell apart."""

    name: str
    actions: tuple[str, ...]
    parent: int = EMPTY
    """The player's own last sequence before this."""


class Seat:
    """The `size` sequences are numbered in the order of `infostates`, and of their actions."""

    def __init__(self, infostates: Sequence[Infostate]) -> None:
        self.infostates = tuple(infostates)
        self._widths = np.array([len(each.actions) for each in infostates], np.intp)
        self._starts = np.cumsum(self._widths) - self._widths
        self.size = int(self._widths.sum())
        self._owners = np.repeat(np.arange(len(infostates)), self._widths)  # [sequences]

    def split(self, values: Floats) -> list[Floats]:
        """A copy of `values`, as one array for each infostate."""
        return np.split(values.copy(), self._starts[1:]) if self.infostates else []

    def totals(self, values: Floats) -> Floats:
        """For each sequence, the sum of `values` over its infostate."""
        return np.add.reduceat(values, self._starts)[self._owners]

    def normalised(self, weights: Floats) -> Floats:
        """A strategy in proportion to `weights`, and uniform where they are all zero."""
        totals = self.totals(weights)
        strategy: Floats = 1 / self._widths[self._owners]
        return np.divide(weights, totals, out=strategy, where=totals > 0)
