"""The loop between the engine and an evaluator. Python runs here once a batch."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.errors import EvaluatorError
from pymcts.games.game import Game, value_size
from pymcts.search.evaluators import Evaluator, NetworkEvaluator, Observations
from pymcts.search.shutdown import stop_if_exiting

_OUT_OF_RANGE = (
    "the evaluator gave a value outside the game's value_range {}. It is used as it is, so it can "
    "outweigh a win; squash or rescale the values"
)
_PROBABILITIES = (
    "the evaluator's logits look like probabilities: none is negative, and each row sums to 1. The "
    "search takes a softmax of them, which leaves the priors nearly equal. Remove the final "
    "softmax, or return its logarithm"
)
_CUT_OFF_ROLLOUT = (
    "a rollout was cut off after 10000 moves. Rollouts are very slow, and say little, where random "
    "play does not end: give the game a move limit, or search with a network or Uniform()"
)


class Observer(Protocol):
    """Sees all that passes between the engine and the evaluator."""

    def taken(self, events: "list[_core.Event]", observations: Observations | None) -> None: ...

    def given(self, logits: NDArray[np.float32], values: NDArray[np.float32]) -> None: ...


class Run:
    """One engine at work on a list of tasks. Its threads live until `close`."""

    def __init__(
        self,
        game: Game,
        core: _core.Game,
        settings: _core.EngineSettings,
        tasks: Sequence[_core.Task],
        cache: _core.Cache | None,
        *,
        on_finished: Callable[[int], None] | None = None,
        observer: Observer | None = None,
    ) -> None:
        """`on_finished` gets the index of each task that ends."""
        self.engine = _core.Engine(core, settings, tasks, cache)
        self._threads = settings.threads
        self._game = game
        self._num_actions = game.num_actions
        self._value_size = value_size(game)
        self._on_finished = on_finished
        self._observer = observer
        self._rows = 0
        self._warnings: set[str] = set()
        self._rows_like_probabilities: int | None = 0  # None once the question is settled

    def take(self) -> Observations | None:
        """The next batch, or None when every task has ended."""
        engine = self.engine
        # The engine returns every few milliseconds, which lets Python handle signals.
        while not engine.done():
            stop_if_exiting()
            observations = engine.take()
            if self._observer is not None:
                self._observer.taken(engine.drain_events(), observations)
            if self._on_finished is not None:
                for index in engine.drain_finished():
                    self._on_finished(index)
            if observations is not None:
                self._rows = len(observations)
                return observations
            if engine.has_cut_off_rollouts():
                self._warn(_CUT_OFF_ROLLOUT)
        return None

    def give(self, logits: Any, values: Any) -> None:
        """Answers the batch just taken. A reply that is refused leaves it waiting."""
        rows = self._rows
        logits, values = _to_array("logits", logits), _to_array("values", values)
        if logits.shape != (rows, self._num_actions):
            raise _wrong_shape("logits", logits, (rows, self._num_actions))
        wanted = (rows,) if self._value_size == 1 else (rows, self._value_size)
        if values.shape != wanted and values.shape != (rows, self._value_size):
            raise _wrong_shape("values", values, wanted)
        in_range = self.engine.give(logits, values)
        if self._observer is not None:
            self._observer.given(logits, values)
        if not in_range:  # No error, since a sound net with a linear value head overshoots too.
            self._warn(_OUT_OF_RANGE.format(self._game.value_range))
        if self._rows_like_probabilities is not None:
            self._watch_for_probabilities(logits, self._rows_like_probabilities + rows)

    def complete(self, evaluator: Evaluator) -> None:
        """Runs every task to its end, and closes."""
        network = evaluator if isinstance(evaluator, NetworkEvaluator) else None
        try:
            with network.using(self._threads) if network else nullcontext():
                while (observations := self.take()) is not None:
                    assert callable(evaluator), "built-in evaluators never see a batch"
                    reply = evaluator(observations)
                    if not isinstance(reply, tuple | list) or len(reply) < 2:
                        raise not_a_pair(reply)
                    self.give(*reply[:2])
                    del observations, reply  # so that the engine may use that memory again
        finally:
            self.close()

    def close(self) -> None:
        self.engine.close()

    def _watch_for_probabilities(self, logits: NDArray[np.float32], rows_seen: int) -> None:
        """Logits may sum to about 1 by chance, but not exactly, nor in row after row."""
        self._rows_like_probabilities = None
        if self._num_actions == 1 or not 0 <= logits.min() <= logits.max() <= 1:
            return
        gap = np.abs(logits.sum(axis=1) - 1).max()
        if gap < 1e-5 or (gap < 1e-2 and rows_seen >= 8):
            self._warn(_PROBABILITIES)
        elif gap < 1e-2:
            self._rows_like_probabilities = rows_seen

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            # The text and the place never vary, so Python shows it once and not at every search.
            warnings.warn(text, RuntimeWarning, stacklevel=1)


def not_a_pair(reply: object) -> EvaluatorError:
    return EvaluatorError(
        f"the evaluator must return the pair (logits, values), not this {type(reply).__name__}"
    )


def _to_array(name: str, given: Any) -> NDArray[np.float32]:
    if type(given) is np.ndarray and given.dtype == np.float32:
        return given
    if hasattr(given, "detach"):  # a torch tensor, of any type and on any device
        given = given.detach().float().cpu().numpy()
    try:
        with np.errstate(over="ignore"):  # the engine names the position of an infinity
            return np.asarray(given).astype(np.float32, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise EvaluatorError(f"the evaluator's {name} are no array of numbers: {error}") from None


def _wrong_shape(name: str, given: NDArray[np.float32], wanted: tuple[int, ...]) -> EvaluatorError:
    return EvaluatorError(f"the evaluator gave {name} of shape {given.shape}, not {wanted}")
