"""The search's side of a learned model: what it asks, and what it wants back."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games import Game
from pymcts.games.game import value_size
from pymcts.search.evaluators import NetworkEvaluator, NewReply, Observations

COLUMNS = 3
"""A reply's values have, for each row, its value, its step's reward and that step's discount."""

_Numbers: TypeAlias = NDArray[np.int32]


class Requests(NamedTuple):
    """A batch, as in src/cpp/backends/learned.h. Each tree numbers its latent states from 0."""

    trees: _Numbers
    handles: _Numbers
    """Where each new latent state belongs."""
    parents: _Numbers
    actions: _Numbers
    """-1 for a root."""
    observations: Observations
    """Flat. Only a root's row holds one."""

    @classmethod
    def of(cls, rows: NDArray[np.generic]) -> Self:
        trees, handles, parents, actions = rows[:, :4].T.astype(np.int32)
        return cls(trees, handles, parents, actions, rows[:, 4:].view(np.float32))


Latents: TypeAlias = Callable[[Requests], NewReply]
"""Answers the requests of some trees, and keeps their latent states."""


class LearnedEvaluator(NetworkEvaluator):
    """Imagines the steps below the root, so that the search never steps the game."""

    max_depth: int = _core.ENDLESS
    latent_bytes = 0

    @abstractmethod
    def new_latents(self) -> Latents: ...


def is_learned(evaluator: object) -> bool:
    """Whether it is such an evaluator, or a model that gets one."""
    algorithm = getattr(getattr(evaluator, "spec", None), "algorithm", None)
    return isinstance(evaluator, LearnedEvaluator) or algorithm == "muzero"


def require_one_value(game: Game) -> None:
    if value_size(game) > 1:
        raise ValueError(
            "a learned model predicts one reward, so it needs a game for one, or a zero-sum game "
            "for two. If this is one, set its zero_sum to True"
        )
