"""A game as a table of its terminal histories, which gives exact payoffs and exploitability.

A normal-form game is such a table already. extensive.py builds one from rules.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pymcts.regret.sequence_form import Floats, Indices, Infostate, Seat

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
        self, seats: Sequence[Seat], chances: Floats, sequences: Indices, payoffs: Floats
    ) -> None:
        self.seats = tuple(seats)
        self.num_players = len(seats)
        self._chances = chances  # [terminals]: the product of chance's probabilities
        self._sequences = np.ascontiguousarray(sequences)  # [players, terminals]: their last moves
        self._payoffs = np.ascontiguousarray(payoffs)  # [players, terminals]

    def evaluate(self, strategies: Sequence[Strategy] | None = None) -> Solution:
        """The exact payoffs and exploitability of a strategy per player; by default, uniform."""
        if strategies is None:
            return self._solution([seat.normalised(np.ones(seat.size)) for seat in self.seats])
        if len(strategies) != self.num_players:
            raise ValueError(f"expected {self.num_players} strategies, not {len(strategies)}")
        return self._solution(list(map(flatten, self.seats, strategies)))

    @abstractmethod
    def _history(self, terminal: int) -> list[str]:
        """The names of the moves of a terminal history."""

    @abstractmethod
    def _unflatten(self, seat: Seat, strategy: Floats) -> Strategy: ...

    def _solution(self, strategies: Sequence[Floats]) -> Solution:
        plans = list(map(Seat.plan, self.seats, strategies))
        payoffs = self._payoffs @ self._reach(plans)
        best = [
            seat.best_response_value(self._gains(player, plans))
            for player, seat in enumerate(self.seats)
        ]
        exploitability = max(0.0, float(np.mean(best - payoffs)))
        return Solution(list(map(self._unflatten, self.seats, strategies)), payoffs, exploitability)

    def _reach(self, plans: Sequence[Floats], without: int | None = None) -> Floats:
        """The probability of each terminal history, optionally `without` one player's factor."""
        reach = self._chances.copy()
        for player, plan in enumerate(plans):
            if player != without:
                reach *= plan[self._sequences[player]]
        return reach

    def _gains(self, player: int, plans: Sequence[Floats]) -> Floats:
        """What `player` collects from the terminal histories that end with each sequence."""
        gains = np.zeros(self.seats[player].size + 1)
        earned = self._payoffs[player] * self._reach(plans, without=player)
        np.add.at(gains, self._sequences[player], earned)
        return gains


class NormalGame(Game):
    """`payoffs[a, b, ...]` lists each player's payoff when they choose the actions a, b, ...

    A plain matrix is a zero-sum game, and holds the payoffs of the player who picks the row.
    `actions` has a list of names for each player; by default they are "0", "1", ...
    """

    def __init__(self, payoffs: ArrayLike, actions: Sequence[Sequence[str]] | None = None) -> None:
        table = numbers("the payoff array", payoffs)
        if table.ndim == 2:
            table = np.stack([table, 0 - table], axis=-1)
        if table.ndim < 3 or table.shape[-1] != table.ndim - 1 or table.size == 0:
            raise ValueError(
                "the payoff array needs an axis for each player's actions and a last one with a "
                f"payoff for each player, but has the shape {np.shape(payoffs)}"
            )
        self._shape = table.shape[:-1]
        cells = math.prod(self._shape)
        if cells > MAX_NODES:
            raise ValueError(f"the game is too large: {cells:,} endings, of {MAX_NODES:,} at most")
        self.actions = _action_names(actions, self._shape)
        self._tabulate(
            [Seat([Infostate(f"P{n}", names)]) for n, names in enumerate(self.actions)],
            chances=np.ones(cells),
            sequences=np.indices(self._shape, np.intp).reshape(-1, cells),
            payoffs=table.reshape(cells, -1).T,
        )

    def _history(self, terminal: int) -> list[str]:
        chosen = np.unravel_index(terminal, self._shape)
        return [names[action] for names, action in zip(self.actions, chosen, strict=True)]

    def _unflatten(self, seat: Seat, strategy: Floats) -> Floats:
        return strategy.copy()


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


def _action_names(
    given: Sequence[Sequence[str]] | None, shape: tuple[int, ...]
) -> list[tuple[str, ...]]:
    if given is None:
        return [tuple(map(str, range(count))) for count in shape]
    if not isinstance(given, list | tuple) or not all(isinstance(x, list | tuple) for x in given):
        raise TypeError("actions must hold a list of names for each player")
    names = [tuple(map(str, each)) for each in given]
    if tuple(map(len, names)) != shape or any(len(set(each)) < len(each) for each in names):
        raise ValueError(f"actions must hold {' and '.join(map(str, shape))} different names")
    return names
