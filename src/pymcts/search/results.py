"""What a search and a self-play game return."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pymcts._support.advice import advice
from pymcts.search.display import Move, MoveTable, assessment

CUT_OFF_WARNING = "a tenth or more of the games were cut off at max_moves"


@dataclass(frozen=True)
class SearchStats:
    simulations: int
    evaluations: int
    """Positions that the evaluator judged, the root included."""
    cache_hits: int
    """Positions answered by the cache, or by an equal row of the same batch."""
    collisions: int
    """Descents that met a pending leaf. They are not simulations."""
    seconds: float
    nodes: int
    memory_bytes: int
    stopped_by: Literal["simulations", "time", "memory", "proof", "stop"] | None
    """None in a snapshot of a search that goes on."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Values are the mover's returns, in the game's own units."""

    action: int
    visits: NDArray[np.int64]
    """[actions], with those inherited through `advance`."""
    policy: NDArray[np.float64]
    """[actions]: the improved policy. The share of visits, unless proofs or the rule know more."""
    q: NDArray[np.float64]
    """[actions]; 0 for an action that was never tried."""
    value: float
    proven: float | None
    principal_variation: list[int]
    stats: SearchStats
    priors: NDArray[np.float64]
    """[actions]: the evaluator's, without noise."""

    def __repr__(self) -> str:
        return f"<SearchResult: {self._table().title}>"

    def __str__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> MoveTable:
        visits, priors = self.visits, self.priors
        # The best move is listed first, though it need not be the peak of the policy.
        best = (self.principal_variation or [self.action])[0]
        moves = [
            Move(str(a), int(visits[a]), priors[a], self.q[a] if visits[a] or self.q[a] else None)
            for a in np.lexsort((-priors, -visits, -self.policy, np.arange(len(visits)) != best))
            if visits[a] or priors[a]
        ]
        verdict = assessment(self.value, self.proven)
        title = f"action {self.action}, {verdict}, simulations {self.stats.simulations:,}"
        return MoveTable(title, moves, heading="action")


@dataclass(frozen=True)
class Line:
    """A move of the root, and the play that the search expects after it."""

    actions: list[int]
    visits: int
    value: float
    """The move's `q`."""


@dataclass(frozen=True, eq=False)
class Episode:
    """One game of self-play, with a row for each of its T training samples."""

    id: int
    actions: list[int]
    """Every action and chance outcome, so that the game replays."""
    returns: NDArray[np.float32]
    """[players]: the sum of each seat's rewards, with the stand-ins of a game that was cut off."""
    truncated: bool
    """Whether `max_moves` or an environment's time limit ended it."""
    simulations: int
    evaluations: int
    cache_hits: int
    plies: NDArray[np.int32]
    """[T]: how many of `actions` came before each sample."""
    observations: NDArray[np.float32]
    """[T, *observation_shape]"""
    legal: NDArray[np.bool_]
    """[T, actions]"""
    policies: NDArray[np.float32]
    """[T, actions]"""
    values: NDArray[np.float32]
    """The discounted return that followed: [T] or [T, players], laid out as an evaluator's."""
    search_values: NDArray[np.float32]
    """The search's estimate of `values`."""
    movers: NDArray[np.int32]
    """[T]: the seat to move."""
    rewards: NDArray[np.float32]
    """[len(actions), players]: what each action or outcome paid."""


def warn_if_cut_off(cut_off: int, games: int) -> None:
    if games and 10 * cut_off >= games:
        limit = advice(python="max_moves", command="--max-moves (in training, play.max_moves)")
        warnings.warn(
            f"{CUT_OFF_WARNING}, so their results are stand-ins. Raise {limit}, or give the game "
            "a rule that ends it",
            RuntimeWarning,
            stacklevel=3,
        )
