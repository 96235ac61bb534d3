"""A Go net under another komi than it was trained with. Its planes do not show the komi."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.games import Game, is_go, komi_named, komi_of, movers_sign, playout_owners
from pymcts.search import NetworkEvaluator, Observations, as_evaluator, is_learned, numbers

_PLAYOUTS = 8  # for each position


def for_komi(evaluator: Any, trained_on: str, game: Game) -> Any:
    """The evaluator itself, unless some count of `game` has another winner than in its training."""
    trained = komi_named(trained_on)
    if trained is None or not is_go(game):
        return evaluator
    komi = komi_of(game)
    if (math.floor(komi), math.ceil(komi)) == (math.floor(trained), math.ceil(trained)):
        return evaluator
    if is_learned(evaluator):
        raise ValueError(f"this MuZero model plays only with its own komi of {trained:g}")
    network = as_evaluator(evaluator, game)
    assert isinstance(network, NetworkEvaluator)
    return OtherKomi(network, trained, komi)


class OtherKomi(NetworkEvaluator):
    """Keeps the net's priors, and corrects its values.

    The side that the new komi hurts wins only games that it would have won with the old one. The
    net gives the chance of those, and playouts the share of them that it still wins.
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

    def _corrected(self, planes: Observations, value: float) -> float:
        # Each sign is 1 for Black, and `flip` turns the mover's figures into the hurt side's.
        hurt = 1 if self._komi > self._trained else -1
        flip = hurt * movers_sign(planes)
        margins = flip * playout_owners(planes, _PLAYOUTS).sum(1) - hurt * self._trained
        chance = (1 + flip * value) / 2 * _share_kept(margins, abs(self._komi - self._trained))
        return flip * (2 * chance - 1)


def _share_kept(margins: NDArray[Any], cost: float) -> float:
    """Of the games won by these margins, the share that is still won with `cost` points fewer."""
    before, after = (float(np.heaviside(margins - points, 0.5).sum()) for points in (0, cost))
    if before:
        return after / before
    # With no win to go by, winning margins are taken to spread as widely as the losing ones.
    spread = float(margins.std())
    return math.exp(-cost / spread) if spread else 0
