"""Games in which all players move once, at the same time."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pymcts.regret.game import MAX_NODES, Game, numbers
from pymcts.regret.seat import Floats, Infostate, Seat
from pymcts.regret.sequence_form import SequenceForm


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
            [SequenceForm([Infostate(f"P{n}", names)]) for n, names in enumerate(self.actions)],
            chances=np.ones(cells),
            sequences=np.indices(self._shape, np.intp).reshape(-1, cells),
            payoffs=table.reshape(cells, -1).T,
        )

    def _history(self, ending: int) -> list[str]:
        chosen = np.unravel_index(ending, self._shape)
        return [names[action] for names, action in zip(self.actions, chosen, strict=True)]

    def _unflatten(self, seat: Seat, strategy: Floats) -> Floats:
        return strategy.copy()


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
