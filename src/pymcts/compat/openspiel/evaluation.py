"""Asking OpenSpiel's evaluators the questions that its own bot would, in the same order."""

from typing import Any

import numpy as np
import pyspiel
from numpy.typing import NDArray
from open_spiel.python.algorithms.mcts import RandomRolloutEvaluator

from pymcts import _core
from pymcts.compat.openspiel.rules import PLACEHOLDER, Position, Rules
from pymcts.errors import EvaluatorError
from pymcts.search.replies import check_priors, numbers

_ROLL_OUT = RandomRolloutEvaluator.evaluate


class Evaluation:
    """Asks one of OpenSpiel's evaluators for one search, drawing the original's random numbers."""

    def __init__(
        self,
        rules: Rules,
        evaluator: Any,
        random_state: np.random.RandomState,
        root: Position,
        noise: tuple[float, float] | None,
    ) -> None:
        self._seats = rules.num_players
        self._prior = evaluator.prior
        self._evaluate = evaluator.evaluate
        if _plays_plain_rollouts(evaluator):
            self._evaluate = _Rollouts(evaluator, rules.num_players)
        self._random_state = random_state
        self._root = root
        self._noise = noise
        self._placeholder = np.ones(rules.num_actions)

    def reply(self, scheduler: _core.Scheduler) -> tuple[NDArray[Any], NDArray[Any]]:
        """Gives a new leaf its values. Its moves wait until it is visited again."""
        (position,) = scheduler.states()
        values = numbers("evaluate", self._evaluate(position.state.clone()))
        if values.shape != (self._seats,):
            raise EvaluatorError(f"evaluate gave the shape {values.shape}, not ({self._seats},)")
        from_mover = np.concatenate((values[position.seat :], values[: position.seat]))
        return self._placeholder, from_mover

    def moves(self, position: Position) -> list[tuple[int, float]]:
        if position.kind == "before chance":
            return [(PLACEHOLDER, 1.0)]
        moves = list(self._prior(position.state.clone()))
        try:
            priors = dict(moves)
        except (TypeError, ValueError):
            raise EvaluatorError("prior must give pairs of action and probability") from None
        if not 0 < len(priors) == len(moves) or priors.keys() - position.state.legal_actions():
            raise EvaluatorError("prior must give at least one action, each legal and only once")
        weights = numbers("prior", list(priors.values())).astype(float).ravel()
        check_priors("prior", weights)
        if position is self._root and self._noise:
            epsilon, alpha = self._noise
            noise = self._random_state.dirichlet([alpha] * len(moves))
            weights = (1 - epsilon) * weights + epsilon * noise
        moves = list(zip(map(int, priors), weights.tolist(), strict=True))
        self._random_state.shuffle(moves)
        return moves


def _plays_plain_rollouts(evaluator: Any) -> bool:
    """Whether it is a `RandomRolloutEvaluator` that no subclass, option or patch has changed."""
    return (
        type(evaluator) is RandomRolloutEvaluator
        and getattr(evaluator.evaluate, "__func__", None) is _ROLL_OUT
        and type(evaluator._random_state) is np.random.RandomState
        and evaluator.max_length is None
    )


class _Rollouts:
    """What `RandomRolloutEvaluator` computes, with the games played by OpenSpiel's C++ bots."""

    def __init__(self, evaluator: Any, seats: int) -> None:
        self._count = evaluator.n_rollouts
        self._seeds = np.random.default_rng(evaluator._random_state.randint(2**31 - 1))
        self._bots = [pyspiel.make_uniform_random_bot(seat, self._seed()) for seat in range(seats)]

    def __call__(self, state: Any) -> Any:
        games = [
            pyspiel.evaluate_bots(state.clone(), self._bots, self._seed())
            for _ in range(self._count)
        ]
        return games[0] if len(games) == 1 else np.mean(games, axis=0)

    def _seed(self) -> int:
        return int(self._seeds.random() * 2**31)
