"""What judges the leaves: a network, a function of observations or states, or the engine."""

import os
import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import check_subclass, whole
from pymcts._support.optional import is_module
from pymcts.games import CHANCE, Game
from pymcts.games.environment import require_searchable
from pymcts.games.game import State, value_size
from pymcts.games.native import NativeGame, user_state
from pymcts.games.playthrough import Playthrough
from pymcts.search.config import SearchConfig
from pymcts.search.replies import ReplyReader

Observations: TypeAlias = NDArray[np.float32]

# With this many actions, listing a batch's legal moves costs less than fetching all its logits.
MANY_ACTIONS = 512
# The length of the random game in `gets_bytes`. A step of a Python game may be costly.
_MOVES_TRIED, _PYTHON_MOVES_TRIED = 40, 3


BatchFunction: TypeAlias = Callable[[Observations, NDArray[np.int32] | None, _core.Scheduler], Any]
"""Returns the reply to a batch. The second argument is the `legal` of `_answer_batch`."""


class NewReply(NamedTuple):
    """A reply in arrays that nobody writes to again, so that the engine need not copy them."""

    logits: NDArray[np.float32]
    values: NDArray[np.float32]


class BaseEvaluator:
    """All that a session needs from an evaluator, so that it never asks which kind it has.

    The defaults suit an evaluator that answers batches of observations in Python. Users see the
    subclasses, so the members that are only for a session and for subclasses begin with `_`.
    """

    accelerated: bool = False
    """Whether it leaves the CPU free while it works."""
    _reads_observations = True
    _steps_game = True
    """False for a learned model, whose tree has no real positions below the root."""
    _is_cacheable = True
    _shares_batches = True
    """Whether leaves of different trees gain from being in one batch."""
    _shuffles_moves = False
    _gathers_legal = False
    """Whether it can leave the illegal moves' logits out of a reply."""
    _copies_weights = False
    """Whether it runs a private copy, which no change by the user reaches until `refresh`."""
    _is_caller = False
    """Whether it only stands for a caller that answers the batches itself."""
    _latent_bytes = 0
    """The memory that it holds for each node, outside the engine."""

    def refresh(self) -> int | None:
        """Catches up with its source's weights, and returns a number that changes with them."""
        return None

    def using(self, threads: int) -> AbstractContextManager[None]:
        """Lasts for one search, during which calls may use this many threads."""
        return nullcontext()

    def _refresh_sees_every_change(self) -> bool:
        return False

    def _for_game(self, game: Game) -> tuple[Game, "BaseEvaluator"]:
        """The game and the evaluator to search with, where one has to be adapted to the other."""
        return game, self

    def _check_search(self, game: Game, config: SearchConfig, audit: bool) -> None:
        """Raises an error if it cannot serve such a search."""
        require_searchable(game)

    def _mismatch(self, game: Game) -> str | None:
        """Why it cannot play `game`, if it knows that it cannot."""
        return None

    def _usual_batch(self, game: Game, self_play: bool) -> int:
        return (128 if self_play else 32) * (4 if self.accelerated else 1)

    def _searched_game(self, core: _core.Game) -> _core.Game:
        """The game whose states the trees hold."""
        return core

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        """Its side in the engine, for that `core`. An audit needs the observations as floats."""
        return _core.backends.Callback(core, canonical, not audit and gets_bytes(self, game))

    def _reply_reader(self, game: Game) -> ReplyReader:
        return ReplyReader(game.num_actions, value_size(game), game.value_range)

    def _batch_function(self, game: Game) -> BatchFunction | None:
        """Answers the batches of one set of trees. None if it is never given a batch."""
        return None


Evaluator: TypeAlias = BaseEvaluator | Callable[[Any], Any]


class EngineEvaluator(BaseEvaluator):
    """Judges one state at a time inside the engine, so no batch reaches Python."""

    _reads_observations = _shares_batches = False

    def _usual_batch(self, game: Game, self_play: bool) -> int:
        return 1


@dataclass(frozen=True)
class Uniform(EngineEvaluator):
    """Equal priors and an even value for every unfinished position."""

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        return _core.backends.Uniform(core)


@dataclass(frozen=True)
class Rollout(EngineEvaluator):
    """Equal priors, and the mean return of `count` random games."""

    count: int = 1
    _shuffles_moves = True  # With equal priors, a fixed order would favour the low actions.

    def __post_init__(self) -> None:
        whole("count", self.count, 1, 1000)

    def _usual_batch(self, game: Game, self_play: bool) -> int:
        """Batching helps only where a rollout costs more than handing it to another thread."""
        return 64 if isinstance(game, NativeGame) and game.num_actions * self.count >= 100 else 1

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        return _core.backends.Rollout(core, self.count)


@dataclass(frozen=True)
class StateEvaluator(BaseEvaluator):
    """`fn(list of states) -> (logits, values)`, laid out as a network's. It needs no `observe`."""

    fn: Callable[[list[State]], Any]
    _reads_observations = False
    _is_cacheable = False  # The cache goes by the observation, which may not tell states apart.

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"a StateEvaluator needs a function of a list of states: {self.fn!r}")

    def _check_search(self, game: Game, config: SearchConfig, audit: bool) -> None:
        super()._check_search(game, config, audit)
        if config.canonical:
            raise ValueError("canonical evaluation is for observations, not for a StateEvaluator")

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        if audit:
            return super()._backend(game, core, canonical, audit)
        return _core.backends.State(core)

    def _batch_function(self, game: Game) -> BatchFunction:
        return lambda _, __, scheduler: self.fn([user_state(game, s) for s in scheduler.states()])


class NotCoveredError(ValueError):
    """A runtime cannot run a module. The message says why."""


class NetworkEvaluator(BaseEvaluator, ABC):
    """A callable evaluator that owns weights and inference threads."""

    _copies_weights = True

    @abstractmethod
    def __call__(self, observations: Observations) -> tuple[Any, Any]: ...

    @abstractmethod
    def refresh(self) -> int: ...

    def _refresh_sees_every_change(self) -> bool:
        """Not in a user's subclass with its own `__call__`, which may depend on anything."""
        return type(self).__call__.__module__.startswith("pymcts.")

    def _batch_function(self, game: Game) -> BatchFunction:
        return lambda rows, legal, scheduler: self._answer_batch(rows, legal, scheduler.fill_ahead)

    def _answer_batch(
        self,
        observations: Observations,
        legal: NDArray[np.int32] | None,
        meanwhile: Callable[[], None],
    ) -> tuple[Any, Any]:
        """How a search calls it. While it waits for a device, it may call `meanwhile`.

        With `legal`, it returns the logits at those places of the flattened batch, in one row.
        """
        return self(observations)

    def _prepare(self, full_batch: Observations) -> None:
        """Does now whatever would delay its first batches of up to this size."""


class _Function(BaseEvaluator):
    """A user's plain callable, with the attributes that it may declare."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self.accepts_bytes = getattr(function, "accepts_bytes", False)

    @property
    def weights_version(self) -> object:
        return getattr(self._function, "weights_version", None)

    def _batch_function(self, game: Game) -> BatchFunction:
        return lambda observations, _, __: self._function(observations)


class _Caller(BaseEvaluator):
    _is_caller = True


def as_base_evaluator(evaluator: Evaluator | None) -> BaseEvaluator:
    """None stands for a caller that answers the batches itself, as a Stepper's does."""
    if evaluator is None:
        return _Caller()
    return evaluator if isinstance(evaluator, BaseEvaluator) else _Function(evaluator)


def gets_bytes(evaluator: Evaluator, game: Game) -> bool:
    """Whether `evaluator` accepts bytes, and the observations of a short random game fit in them.

    This decides only the speed. The engine checks every observation too, and hands out a batch
    that does not fit as floats, but more slowly than if it had used floats from the start.
    """
    if getattr(evaluator, "accepts_bytes", False) is not True:
        return False
    moves = _MOVES_TRIED if isinstance(game, NativeGame) else _PYTHON_MOVES_TRIED
    lines = Playthrough.start(game).at_random(random.Random(0), moves)
    observations = (np.asarray(game.observe(line.state)) for line in lines if line.mover != CHANCE)
    return all(np.array_equal(x, x.astype(float).clip(0, 255).round()) for x in observations)


def as_evaluator(evaluator: Evaluator, game: Game | None = None) -> Evaluator:
    """Wraps an `nn.Module`, and refuses what is no evaluator."""
    if is_module(evaluator):
        from pymcts.nn.runtimes.choice import AnyShapeEvaluator, make_evaluator

        if isinstance(game, Game):
            return make_evaluator(None, evaluator, game)
        return AnyShapeEvaluator(evaluator)
    if isinstance(evaluator, type):
        raise TypeError(f"the evaluator is a class; pass an instance, {evaluator.__name__}()")
    if isinstance(evaluator, str | os.PathLike):
        raise TypeError(f"the evaluator is a name; pass load_model({os.fspath(evaluator)!r})")
    if isinstance(evaluator, EngineEvaluator | StateEvaluator):
        check_subclass(evaluator)
    elif not callable(evaluator):
        raise TypeError(
            f"evaluator must be an nn.Module, a callable, Uniform() or Rollout(), not {evaluator!r}"
        )
    return evaluator
