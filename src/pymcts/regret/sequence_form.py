"""One player's decisions, laid out in a flat array: the sequence form.

A *sequence* is an action at an information state. Strategies, regrets and values have an entry per
sequence. *Plans* and *gains* have one more entry, the last, for the empty sequence, in which the
player has not moved yet.
"""

from collections.abc import Callable, Sequence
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
    """The `size` sequences are numbered in the order of `infostates`, and of their actions.

    Each infostate must come after the one that holds its parent.
    """

    def __init__(self, infostates: Sequence[Infostate]) -> None:
        self.infostates = tuple(infostates)
        self._widths = np.array([len(each.actions) for each in infostates], np.intp)
        self._starts = np.cumsum(self._widths) - self._widths
        self.size = int(self._widths.sum())
        self._owners = np.repeat(np.arange(len(infostates)), self._widths)  # [sequences]
        self._parents = np.array([each.parent for each in infostates], np.intp)
        self._levels = self._group_by_depth()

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

    # --- The solver's passes, which take the sequences a depth at a time

    def _group_by_depth(self) -> list[tuple[Indices, Indices, Indices]]:
        """For each depth: its sequences, their parents, and where each infostate starts."""
        depths = np.zeros(len(self.infostates), np.intp)
        for number, parent in enumerate(self._parents):
            if parent != EMPTY:
                depths[number] = depths[self._owners[parent]] + 1
        levels = []
        for depth in np.unique(depths):
            sequences = np.flatnonzero(depths[self._owners] == depth)
            owners = self._owners[sequences]
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            levels.append((sequences, self._parents[owners], starts))
        return levels

    def sample(self, strategy: Floats, rng: np.random.Generator) -> Floats:
        """A pure strategy: one action drawn at every infostate."""
        # The largest of these ratios falls on each action with that action's probability.
        ratios = strategy / rng.exponential(size=self.size)
        return self.normalised(
            1.0 * (ratios == np.maximum.reduceat(ratios, self._starts)[self._owners])
        )

    def plan(self, strategy: Floats) -> Floats:
        """For each sequence, the product of the probabilities of all the player's actions in it."""
        plan = np.ones(self.size + 1)
        for sequences, parents, _ in self._levels:
            plan[sequences] = plan[parents] * strategy[sequences]
        return plan

    def regrets(self, strategy: Floats, gains: Floats) -> Floats:
        """How much more each action would have earned than `strategy` at its infostate."""
        values = self._back_up(
            gains, lambda at, values, starts: np.add.reduceat(strategy[at] * values, starts)
        )[:EMPTY]
        return values - self.totals(strategy * values)

    def best_response_value(self, gains: Floats) -> float:
        values = self._back_up(gains, lambda _, values, starts: np.maximum.reduceat(values, starts))
        return float(values[EMPTY])

    def _back_up(
        self, gains: Floats, choose: Callable[[Indices, Floats, Indices], Floats]
    ) -> Floats:
        """Counterfactual values: a sequence's gain, plus what `choose` makes of the ones below."""
        values = gains.copy()
        for sequences, parents, starts in reversed(self._levels):
            np.add.at(values, parents[starts], choose(sequences, values[sequences], starts))
        return values
