"""Lets a Go net play with another komi than it was trained with, which its input never shows."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.games import Game
from pymcts.games.go import is_go, komi_named, komi_of, movers_sign, playout_owners
from pymcts.search.evaluators import NetworkEvaluator, Observations
from pymcts.search.learned import is_learned
from pymcts.search.replies import numbers

_PLAYOUTS = 8  # for each position


def for_komi(network: NetworkEvaluator, trained_on: str, game: Game) -> NetworkEvaluator:
    """`network` with corrected values, unless the two komis give every board the same winner."""
    trained = komi_named(trained_on)
    if trained is None or not is_go(game):
        return network
    komi = komi_of(game)
    if (math.floor(komi), math.ceil(komi)) == (math.floor(trained), math.ceil(trained)):
        return network
    if is_learned(network):
        raise ValueError(f"this MuZero model plays only with its own komi of {trained:g}")
    return OtherKomi(network, trained, komi)


class OtherKomi(NetworkEvaluator):
    """Keeps the net's priors, and corrects its values.

    The new komi hurts one side. That side's chance to win is its chance under the old komi, which
    the net gives, times the share of those wins that survive the change, which playouts estimate.
    """

    def __init__(self, network: NetworkEvaluator, trained: float, komi: float) -> None:
        self._network, self._trained, self._komi = network, trained, komi
        self.canonical = getattr(network, "canonical", False)

    def __call__(self, observations: Observations) -> tuple[Any, Any]:
        logits, given = self._network(observations)
        values = numbers("the net", given).reshape(-1)
        return logits, np.array(list(map(self._corrected, observations, values)), np.float32)

    def refresh(self) -> int:
        return self._network.refresh()

    def using(self, threads: int) -> AbstractContextManager[None]:
        return self._network.using(threads)

    def _mismatch(self, game: Game) -> str | None:
        return self._network._mismatch(game)

    def _corrected(self, planes: Observations, value: float) -> float:
        hurt = 1 if self._komi > self._trained else -1  # 1 for Black, and -1 for White
        flip = hurt * movers_sign(planes)  # from the mover's view to the hurt side's
        margins = flip * playout_owners(planes, _PLAYOUTS).sum(1) - hurt * self._trained
        chance = (1 + flip * value) / 2 * _share_kept(margins, abs(self._komi - self._trained))
        return flip * (2 * chance - 1)


def _share_kept(margins: NDArray[Any], cost: float) -> float:
    """Of the games won by these margins, the share that is still won with `cost` points fewer."""
    before, after = (float(np.heaviside(margins - points, 0.5).sum()) for points in (0, cost))
    if before:
        return after / before
    # No playout was won. Assume that winning margins would vary as much as these losing ones.
    spread = float(margins.std())
    return math.exp(-cost / spread) if spread else 0
