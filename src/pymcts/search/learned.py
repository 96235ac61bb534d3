"""The interface between the search and a learned model, such as MuZero's."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games import Game
from pymcts.games.game import value_size
from pymcts.search.config import SearchConfig
from pymcts.search.evaluators import BatchFunction, NetworkEvaluator, NewReply, Observations
from pymcts.search.replies import ReplyReader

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
    """Predicts the steps below the root, so that the search never steps the game."""

    max_depth: int = _core.ENDLESS
    _steps_game = False

    @abstractmethod
    def new_latents(self) -> Latents: ...

    def _check_search(self, game: Game, config: SearchConfig, audit: bool) -> None:
        if value_size(game) > 1:
            raise ValueError(
                "a learned model predicts one reward, so it needs a game for one, or a zero-sum "
                "game for two. If this is one, set its zero_sum to True"
            )
        wanted = {name: getattr(config, name) for name in ("solver", "transpositions", "canonical")}
        for name, is_wanted in (wanted | {"audit": audit}).items():
            if is_wanted:
                raise ValueError(
                    f"{name} needs real positions, which a learned model does not have"
                )

    def _searched_game(self, core: _core.Game) -> _core.Game:
        return _core.LearnedGame(core)

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        return _core.backends.Learned(core, self.max_depth)

    def _reply_reader(self, game: Game) -> ReplyReader:
        """Nothing is clipped, since the model bounds its own values."""
        return ReplyReader(game.num_actions, COLUMNS, value_range=None)

    def _batch_function(self, game: Game) -> BatchFunction:
        latents = self.new_latents()
        return lambda rows, _, __: latents(Requests.of(rows))


def is_learned(evaluator: object) -> bool:
    """Whether it is a `LearnedEvaluator`, or a MuZero model, which a search would wrap in one."""
    algorithm = getattr(getattr(evaluator, "spec", None), "algorithm", None)
    return isinstance(evaluator, LearnedEvaluator) or algorithm == "muzero"
