"""Passes over one player's decisions, each a few array operations for every depth.

*Plans* and *gains* have an entry per sequence and one more, the last, for the empty sequence: the
player has not moved yet.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pymcts.regret.seat import EMPTY, Floats, Indices, Infostate, Seat


class SequenceForm(Seat):
    """`infostates` come after their parents."""

    def __init__(self, infostates: Sequence[Infostate]) -> None:
        super().__init__(infostates)
        self._parents = np.array([each.parent for each in infostates], np.intp)
        self._levels = self._group_by_depth()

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
        race = strategy / rng.exponential(size=self.size)
        return self.normalised(
            1.0 * (race == np.maximum.reduceat(race, self._starts)[self._owners])
        )

    def plan(self, strategy: Floats) -> Floats:
        """For each sequence, the product of the player's own probabilities up to and with it."""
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
