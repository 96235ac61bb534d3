"""A game as the table of its endings, from which payoffs and exploitability follow exactly."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pymcts.regret.seat import Floats, Indices, Seat
from pymcts.regret.sequence_form import SequenceForm

MAX_NODES: Final = 1_000_000
MAX_PAYOFF: Final = 1e30

Strategy: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
"""Action probabilities in a normal-form game; in an extensive one, those of each infostate."""


@dataclass(frozen=True, eq=False)
class Solution:
    strategies: list[Any]
    """A `Strategy` for each player."""
    payoffs: Floats
    """[players]: the exact value of those strategies."""
    exploitability: float
    """What a player gains by a best response, averaged over players. 0 at a Nash equilibrium."""


class Game(ABC):
    """The base of `NormalGame` and `ExtensiveGame`."""

    seats: tuple[Seat, ...]
    num_players: int

    def _tabulate(
        self, forms: Sequence[SequenceForm], chances: Floats, sequences: Indices, payoffs: Floats
    ) -> None:
        self.seats = self._forms = tuple(forms)
        self.num_players = len(forms)
        self._chances = chances  # [endings]: chance's share in the probability
        self._sequences = np.ascontiguousarray(sequences)  # [players, endings]: each one's last
        self._payoffs = np.ascontiguousarray(payoffs)  # [players, endings]

    def evaluate(self, strategies: Sequence[Strategy] | None = None) -> Solution:
        """The exact payoffs and exploitability of a strategy per player; by default, uniform."""
        if strategies is None:
            return self._solution([seat.normalised(np.ones(seat.size)) for seat in self.seats])
        if len(strategies) != self.num_players:
            raise ValueError(f"expected {self.num_players} strategies, not {len(strategies)}")
        return self._solution(list(map(flatten, self.seats, strategies)))

    @abstractmethod
    def _history(self, ending: int) -> list[str]:
        """The names of the moves that lead to an ending."""

    @abstractmethod
    def _unflatten(self, seat: Seat, strategy: Floats) -> Strategy: ...

    def _solution(self, strategies: Sequence[Floats]) -> Solution:
        plans = list(map(SequenceForm.plan, self._forms, strategies))
        payoffs = self._payoffs @ self._reach(plans)
        best = [
            form.best_response_value(self._gains(player, plans))
            for player, form in enumerate(self._forms)
        ]
        exploitability = max(0.0, float(np.mean(best - payoffs)))
        return Solution(list(map(self._unflatten, self.seats, strategies)), payoffs, exploitability)

    def _reach(self, plans: Sequence[Floats], without: int | None = None) -> Floats:
        """[endings]: their probabilities, leaving out the share of one player if asked."""
        reach = self._chances.copy()
        for player, plan in enumerate(plans):
            if player != without:
                reach *= plan[self._sequences[player]]
        return reach

    def _gains(self, player: int, plans: Sequence[Floats]) -> Floats:
        """What `player` collects from the endings that directly follow each of its sequences."""
        gains = np.zeros(self.seats[player].size + 1)
        earned = self._payoffs[player] * self._reach(plans, without=player)
        np.add.at(gains, self._sequences[player], earned)
        return gains


def flatten(seat: Seat, strategy: Strategy) -> Floats:
    """A user's strategy, checked, with an entry per sequence."""
    names = [infostate.name for infostate in seat.infostates]
    if not isinstance(strategy, Mapping):
        if len(names) != 1:
            raise TypeError(f"the strategy must be a dict with the {len(names)} infostates as keys")
        strategy = {names[0]: strategy}
    if odd := sorted(set(names) ^ set(strategy), key=str):
        fault = "names an unknown" if odd[0] in strategy else "lacks the"
        raise ValueError(f"the strategy {fault} infostate {odd[0]!r}")
    rows = [
        distribution(f"the strategy at {each.name!r}", strategy[each.name], len(each.actions))
        for each in seat.infostates
    ]
    return np.concatenate([np.zeros(0), *rows])


def distribution(name: str, given: ArrayLike, size: int) -> Floats:
    values = numbers(name, given)
    if values.shape != (size,) or values.min() < 0 or abs(values.sum() - 1) > 1e-6:
        raise ValueError(
            f"{name} must be {size} probabilities that sum to 1, not {values.tolist()}"
        )
    return values / float(values.sum())


def numbers(name: str, given: ArrayLike) -> Floats:
    """`given` as a rectangular array of finite floats."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None
    if values.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold only numbers")
    if values.size > MAX_NODES * 20:
        raise ValueError(f"{name} is too large, with {values.size:,} numbers")
    values = values.astype(np.float64)
    if (bad := ~(np.abs(values) <= MAX_PAYOFF)).any():
        place = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{name} must be finite and within ±{MAX_PAYOFF:g}, but has {values[bad][0]} at {place}"
        )
    return values
