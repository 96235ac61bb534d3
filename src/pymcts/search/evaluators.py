"""What judges the leaves: a network, a function of observations or states, or the engine."""

import os
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import check_subclass, whole
from pymcts.games import CHANCE, Game
from pymcts.games.game import State
from pymcts.games.native import NativeGame
from pymcts.games.playthrough import Playthrough

Observations: TypeAlias = NDArray[np.float32]

# With this many actions, listing a batch's legal moves costs less than fetching all its logits.
MANY_ACTIONS = 512
# The length of the random game in `gets_bytes`. A step of a Python game may be costly.
_MOVES_TRIED, _PYTHON_MOVES_TRIED = 40, 3


class NewReply(NamedTuple):
    """Arrays that nobody writes to again, so that the engine need not copy them."""

    logits: NDArray[np.float32]
    values: NDArray[np.float32]


class NativeBackend(ABC):
    """An evaluator that runs inside the engine, as one of src/cpp/backends/."""

    @abstractmethod
    def _backend(self, game: _core.Game) -> _core.Backend: ...

    def _usual_batch(self, game: Game) -> int:
        return 1


@dataclass(frozen=True)
class Uniform(NativeBackend):
    """Equal priors and an even value for every unfinished position."""

    def _backend(self, game: _core.Game) -> _core.Backend:
        backend: _core.Backend = _core.backends.Uniform(game)
        return backend


@dataclass(frozen=True)
class Rollout(NativeBackend):
    """Equal priors, and the mean return of `count` random games."""

    count: int = 1

    def __post_init__(self) -> None:
        whole("count", self.count, 1, 1000)

    def _backend(self, game: _core.Game) -> _core.Backend:
        backend: _core.Backend = _core.backends.Rollout(game, self.count)
        return backend

    def _usual_batch(self, game: Game) -> int:
        """Batching helps only where a rollout costs more than handing it to another thread."""
        return 64 if isinstance(game, NativeGame) and game.num_actions * self.count >= 100 else 1


@dataclass(frozen=True)
class StateEvaluator:
    """`fn(list of states) -> (logits, values)`, laid out as a network's. It needs no `observe`."""

    fn: Callable[[list[State]], Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"a StateEvaluator needs a function of a list of states: {self.fn!r}")


Evaluator: TypeAlias = NativeBackend | StateEvaluator | Callable[[Any], Any]


class NotCoveredError(ValueError):
    """A runtime cannot run a module. The message says why."""


class NetworkEvaluator(ABC):
    """A callable evaluator that owns weights and inference threads."""

    accelerated: bool = False
    """Whether it leaves the CPU free while it works."""
    _gathers_legal: bool = False
    """Whether `_answer_batch` can leave out the illegal moves' logits."""

    @abstractmethod
    def __call__(self, observations: Observations) -> tuple[Any, Any]: ...

    @abstractmethod
    def refresh(self) -> int:
        """Catches up with its source's weights, and returns a number that changes with them."""

    @abstractmethod
    def using(self, threads: int) -> AbstractContextManager[None]:
        """Lasts for one search, during which calls may use this many threads."""

    def _answer_batch(
        self,
        observations: Observations,
        legal: NDArray[np.int32] | None,
        meanwhile: Callable[[], None],
    ) -> tuple[Any, Any]:
        """How a search calls it. One that only waits for its reply may call `meanwhile` first.

        With `legal`, it returns the logits at those places of the flattened batch, in one row.
        """
        return self(observations)

    def _prepare(self, full_batch: Observations) -> None:  # noqa: B027
        """Does now whatever would delay its first batches of up to this size."""

    def _mismatch(self, game: Game) -> str | None:
        """Why it cannot play `game`, if it knows that it cannot."""
        return None

    def _backend(self, game: Game, core: _core.Game, canonical: bool) -> _core.Backend | None:
        """A backend that gives its answers inside the engine, if it has one for this game."""
        return None


def gets_bytes(evaluator: Evaluator | None, game: Game) -> bool:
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
    """Wraps an `nn.Module`, and refuses what is no evaluator. Without `game`, torch runs it."""
    torch = sys.modules.get("torch")  # without torch loaded, there is no module
    if torch is not None and isinstance(evaluator, torch.nn.Module):
        from pymcts.nn.runtimes import make_evaluator
        from pymcts.nn.runtimes.pytorch import TorchEvaluator

        if isinstance(game, Game):
            return make_evaluator(None, evaluator, game)
        return TorchEvaluator(evaluator)
    if isinstance(evaluator, type):
        raise TypeError(f"the evaluator is a class; pass an instance, {evaluator.__name__}()")
    if isinstance(evaluator, str | os.PathLike):
        raise TypeError(f"the evaluator is a name; pass load_model({os.fspath(evaluator)!r})")
    if isinstance(evaluator, NativeBackend | StateEvaluator):
        check_subclass(evaluator)
    elif not callable(evaluator):
        raise TypeError(
            f"evaluator must be an nn.Module, a callable, Uniform() or Rollout(), not {evaluator!r}"
        )
    return evaluator
