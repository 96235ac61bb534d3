"""Searching the original's graph of positions, one graph or many side by side."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.compat.alpha_zero_general.options import SearchOptions
from pymcts.compat.alpha_zero_general.positions import Position, Positions
from pymcts.compat.alpha_zero_general.predictor import Answer
from pymcts.compat.trees import global_seed, open_session, search_trees

Predict = Callable[[Sequence[Any]], list[Answer]]


class Graphs:
    """Makes and searches graphs that share what the game and the net have said, and no more."""

    def __init__(self, positions: Positions) -> None:
        self.positions = positions
        self._session = open_session(positions)

    def new(self, options: SearchOptions) -> _core.Search:
        # Only alpha-nagibator's search draws numbers; the other must leave the generator alone.
        return self._session.new_tree(0 if options.noise_weight is None else global_seed())

    def search(
        self,
        roots: Sequence[tuple[_core.Search, Position]],
        options: SearchOptions,
        predict: Predict,
    ) -> list[NDArray[np.float64]]:
        """The visits of each root's actions; or its priors, if nothing has been visited yet."""
        for graph, position in roots:
            if position.result != 0:
                raise ValueError("the game is over on this board, so there is nothing to search")
            # In the original, evaluating a new root counts as a simulation.
            simulations = options.simulations - (graph.find(position.number) is None)
            graph.configure(options.batching.settings(options.rule(), simulations))
            graph.set_root((position, 0))
        graphs, answer = [graph for graph, _ in roots], partial(self._reply, predict)
        results = search_trees(self._session, graphs, options.batching.most, answer)
        return [
            result["visits"].astype(float)
            if result["visits"].any()
            else self.positions.spread(position, position.priors).astype(float)
            for result, (_, position) in zip(results, roots, strict=True)
        ]

    def _reply(
        self, predict: Predict, scheduler: _core.Scheduler
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        rows: list[Position] = [position for position, _ in scheduler.states()]
        if new := [position for position in dict.fromkeys(rows) if position.priors is None]:
            answers = predict([position.board for position in new])
            for position, (policy, value) in zip(new, answers, strict=True):
                position.learn(policy, value)
        priors = np.zeros((len(rows), self.positions.num_actions))
        for row, position in zip(priors, rows, strict=True):
            row[position.actions] = position.priors
        return priors, np.array([position.value for position in rows])


def action_probabilities(visits: NDArray[np.float64], temperature: float) -> list[Any]:
    """At temperature 0 it is one-hot, and NumPy's global generator breaks a tie."""
    most = visits.max()
    if temperature == 0:
        chosen = [0] * len(visits)
        chosen[np.random.choice(np.flatnonzero(visits == most))] = 1
        return chosen
    # Scaled only where the power would overflow, so that elsewhere no digit differs.
    extreme = abs(math.log(most)) > 600 * temperature
    weights = (visits / most if extreme else visits) ** (1 / temperature)
    probabilities: list[float] = (weights / weights.sum()).tolist()
    return probabilities
