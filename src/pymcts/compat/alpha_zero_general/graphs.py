"""Searching the original's graph of positions, as `args` says: one graph, or many side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import real, whole
from pymcts.compat.alpha_zero_general.positions import Position, Positions
from pymcts.compat.alpha_zero_general.predictor import Answer
from pymcts.compat.trees import Batching, global_seed, open_session, search_trees

Predict = Callable[[Sequence[Any]], list[Answer]]


def optional(args: Any, name: str, default: Any) -> Any:
    """`getattr` with a default. The usual `args` raises KeyError for a missing attribute."""
    try:
        return getattr(args, name)
    except (AttributeError, KeyError):
        return default


@dataclass(frozen=True)
class SearchOptions:
    simulations: int
    c: float
    batching: Batching
    always_flip: bool
    noise_weight: float | None
    """Only alpha-nagibator has one, so it also selects that project's formula."""
    noise_alpha: float

    @classmethod
    def read(cls, args: Any) -> "SearchOptions":
        epsilon = optional(args, "epsilon", None)
        weight = None if epsilon is None else real("args.epsilon", epsilon, high=1)
        alpha = optional(args, "dirAlpha", None) if weight else 1
        if alpha is None:
            raise TypeError(
                "args.epsilon selects alpha-nagibator's noise, which needs args.dirAlpha"
            )
        return cls(
            whole("args.numMCTSSims", optional(args, "numMCTSSims", None)),
            real("args.cpuct", optional(args, "cpuct", None)),
            Batching.of(optional(args, "batched", False)),
            bool(optional(args, "alwaysFlip", False)),
            weight,
            real("args.dirAlpha", alpha, low=1e-6, high=1e6),
        )

    def rule(self) -> Any:
        rule: Any
        if self.noise_weight is None:
            rule = _core.GeneralPuct()
        else:
            rule = _core.NagibatorPuct()
            rule.noise_weight, rule.noise_alpha = self.noise_weight, self.noise_alpha
        rule.c = self.c
        return rule


class Graphs:
    """Makes and searches graphs. They share the game's and the net's answers, but no visits."""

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
        results = search_trees(self._session, graphs, options.batching.max_leaves, answer)
        return [
            result["visits"].astype(float)
            if result["visits"].any()
            else self.positions.over_all_actions(position, position.priors).astype(float)
            for result, (_, position) in zip(results, roots, strict=True)
        ]

    def _reply(
        self, predict: Predict, scheduler: _core.Scheduler
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        rows: list[Position] = [position for position, _ in scheduler.states()]
        if new := [position for position in dict.fromkeys(rows) if position.priors is None]:
            answers = predict([position.board for position in new])
            for position, (policy, value) in zip(new, answers, strict=True):
                position.set_evaluation(policy, value)
        priors = np.zeros((len(rows), self.positions.num_actions))
        for row, position in zip(priors, rows, strict=True):
            row[position.actions] = position.priors
        return priors, np.array([position.value for position in rows])


def action_probabilities(visits: NDArray[np.float64], temperature: float) -> list[Any]:
    """Normalised visits ** (1 / temperature). At 0, one-hot: `np.random` breaks a tie."""
    most = visits.max()
    if temperature == 0:
        chosen = [0] * len(visits)
        chosen[np.random.choice(np.flatnonzero(visits == most))] = 1
        return chosen
    # Scaled only where the power would overflow, so that elsewhere it equals the original's.
    extreme = abs(math.log(most)) > 600 * temperature
    weights = (visits / most if extreme else visits) ** (1 / temperature)
    probabilities: list[float] = (weights / weights.sum()).tolist()
    return probabilities
