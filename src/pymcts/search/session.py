"""The one way from Python into the engine. Python runs here once a batch."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games import Game
from pymcts.games.environment import require_searchable, with_channels
from pymcts.games.game import State, require_observe, value_size
from pymcts.games.native import core_game, core_root, user_state
from pymcts.search.audit import BatchAudit
from pymcts.search.config import SearchConfig
from pymcts.search.evaluators import (
    MANY_ACTIONS,
    Evaluator,
    NativeBackend,
    NetworkEvaluator,
    NewReply,
    Observations,
    StateEvaluator,
    gets_bytes,
)
from pymcts.search.interrupts import raise_if_interrupted
from pymcts.search.komi import for_komi
from pymcts.search.learned import COLUMNS, Latents, LearnedEvaluator, Requests, require_one_value
from pymcts.search.replies import Floats, ProbabilityWatch, read_batch, split_reply
from pymcts.search.settings import (
    Resources,
    in_bytes,
    is_canonical,
    scheduler_settings,
    search_settings,
)

Answer = Callable[[_core.Scheduler], tuple[NDArray[Any], NDArray[Any]]]
"""Reads a batch's states from the scheduler, and returns their probabilities and values."""

# Results are collected this often, in seconds. An accelerator idles meanwhile, and collecting many
# at once takes a third of the time for each.
_COLLECTION_PERIOD = 0.05
_ROUNDING_SHARE = 0.01  # of the value range: what half precision or int8 may add to a value


class Session:
    """A game, an evaluator and a cache, which run one list of tasks after another.

    `run` does the whole of a list, as `start`, `go_on` and `close`. A caller that answers the
    batches itself has no evaluator, and uses `take` and `give` in place of `go_on`.
    """

    def __init__(
        self,
        game: Game,
        evaluator: Evaluator | None = None,
        *,
        cache_mb: float = 0,
        canonical: bool = False,
        audit: bool = False,
    ) -> None:
        """An `audit` has to see the batches, so it keeps a network out of the engine."""
        self.game = game
        self.core = core_game(game)
        self.evaluator = evaluator
        self._actions, self._values = game.num_actions, value_size(game)
        self._value_range = game.value_range
        self.settings = _core.Settings()
        """The settings of each new tree."""
        self.scheduling = _core.SchedulerSettings()
        """The scheduler's settings for the next list of tasks."""
        self.config: SearchConfig | None = None
        """Keeps a custom rule alive, which the engine holds weakly."""
        self.may_change_function = False
        """Whether `on_finished` runs a user's code, which may train a plain function."""
        self.stopping = False
        """Set by `stop`. Until it is cleared, every list of tasks is stopped as it starts."""
        self._gathers_legal = getattr(evaluator, "_gathers_legal", False) is True and (
            self._actions >= MANY_ACTIONS and not audit
        )
        self._legal: NDArray[np.int32] | None = None  # the places that the reply will hold
        self._latents: Latents | None = None
        self._kept_latents: Latents | None = None
        backend = None
        if isinstance(evaluator, LearnedEvaluator):
            self.core, self._values = _core.LearnedGame(self.core), COLUMNS
            self._value_range = None  # A learned model's own support bounds its values.
            backend = _core.backends.Learned(self.core, evaluator.max_depth)
            self._kept_latents = evaluator.new_latents()
        elif isinstance(evaluator, NativeBackend):
            backend = evaluator._backend(self.core)
        elif isinstance(evaluator, StateEvaluator) and not audit:
            backend = _core.backends.State(self.core)
        elif isinstance(evaluator, NetworkEvaluator) and not audit:
            backend = evaluator._backend(game, self.core, canonical)
        self._backend = backend or _core.backends.Callback(
            self.core, canonical, not audit and gets_bytes(evaluator, game)
        )
        # An audit's backend would cache by observation, which a StateEvaluator does not go by.
        is_cacheable = self._backend.cacheable and not isinstance(evaluator, StateEvaluator)
        has_cache = cache_mb > 0 and is_cacheable
        self._cache = _core.Cache(in_bytes(cache_mb)) if has_cache else None
        self._versions: tuple[object, int | None] = None, None  # the declared one, a network's
        self._probabilities = ProbabilityWatch()
        self._scheduler: _core.Scheduler | None = None

    @classmethod
    def configured(
        cls,
        game: Game,
        evaluator: Evaluator | None,
        config: SearchConfig,
        resources: Resources,
        *,
        self_play: bool = False,
        audit: bool = False,
    ) -> Self:
        """Checks a user's arguments against each other, and resolves their defaults."""
        if not isinstance(config, SearchConfig):
            raise TypeError(f"config must be a SearchConfig, not {config!r}")
        canonical = is_canonical(config, evaluator)
        if isinstance(evaluator, NetworkEvaluator) and (spec := getattr(evaluator, "_spec", None)):
            game = with_channels(game, spec.channels_last)
            evaluator = for_komi(evaluator, spec.game, game)
        if isinstance(evaluator, LearnedEvaluator):
            _check_for_learned_model(game, config, audit)
        else:
            require_searchable(game)
        session = cls(game, evaluator, cache_mb=config.cache_mb, canonical=canonical, audit=audit)
        session.config = config
        if not isinstance(evaluator, NativeBackend | StateEvaluator):
            require_observe(game)
        if canonical and isinstance(evaluator, StateEvaluator):
            raise ValueError("canonical evaluation is for observations, not for a StateEvaluator")
        if isinstance(evaluator, NetworkEvaluator) and (reason := evaluator._mismatch(game)):
            raise ValueError(reason)
        if canonical and not game.symmetries:
            raise ValueError("canonical evaluation needs a game that declares symmetries")
        session.settings = search_settings(game, config, evaluator, self_play=self_play)
        session.scheduling = scheduler_settings(game, config, evaluator, resources, self_play)
        if session.scheduling.batch_size == 1:
            session.settings.leaves = 1
        return session

    def new_tree(self, seed: int = 0, stream: int = 0) -> _core.Search:
        """A tree with random numbers of its own, and as yet no root."""
        return _core.Search(self.core, self.settings, seed, stream)

    def tree_at(self, state: State, seed: int, stream: int) -> _core.Search:
        tree = self.new_tree(seed, stream)
        tree.set_root(core_root(self.game, state))
        return tree

    def refresh(self, *, trust_functions: bool = False) -> bool:
        """Catches up with the evaluator's weights, and returns whether they are known to be new.

        The cache is emptied unless they are known to be the same. A plain function may have changed
        in any way, unless it has a `weights_version` or the caller says to `trust_functions`.
        """
        evaluator = self.evaluator
        declared = getattr(evaluator, "weights_version", None)
        if declared is not None and not isinstance(declared, Integral | str):
            raise TypeError(f"weights_version must be a whole number or a string, not {declared!r}")
        network = evaluator.refresh() if isinstance(evaluator, NetworkEvaluator) else None
        changed = (declared, network) != self._versions
        self._versions = declared, network
        # A user's subclass of a network may add anything to its answers.
        is_ours = network is not None and type(evaluator).__call__.__module__.startswith("pymcts.")
        is_known = is_ours or declared is not None or trust_functions
        if changed:
            self._probabilities = ProbabilityWatch()
        if self._cache is not None and (changed or not is_known):
            self._cache.clear()
        return changed

    def reuse_cache_of(self, earlier: "Session") -> None:
        """Takes over its memory, emptied. A new cache would fault in every page again."""
        sizes = {session.config and session.config.cache_mb for session in (self, earlier)}
        if self._cache is not None and earlier._cache is not None and len(sizes) == 1:
            self._cache, earlier._cache = earlier._cache, None
            self._cache.clear()

    def run(
        self,
        tasks: Sequence[_core.Task],
        on_finished: Callable[[int], None] | None = None,
        audit: BatchAudit | None = None,
        answer: Answer | None = None,
    ) -> None:
        """Runs every task to its end. `answer` takes the place of the evaluator."""
        try:
            self.start(tasks, on_finished, audit)
            self.go_on(answer=answer)
        finally:
            self.close()

    def go_on(self, until: float = math.inf, answer: Answer | None = None) -> bool:
        """Answers batches until that time on the monotonic clock. True if all tasks have ended."""
        evaluator, scheduler = self.evaluator, self._scheduler
        assert scheduler is not None
        network = evaluator if isinstance(evaluator, NetworkEvaluator) else None
        is_bare = network is not None and self._latents is None
        evaluate = self._ask_network if is_bare else self._evaluate
        with network.using(self.scheduling.threads) if network else nullcontext():
            while (observations := self.take(until)) is not None:
                if answer is not None:
                    scheduler.give_probabilities(*answer(scheduler), False)
                elif type(reply := evaluate(observations)) is NewReply:
                    self.give(*reply, lent=True)
                else:
                    self.give(*split_reply("the evaluator", reply))
                del observations  # so that the scheduler may use that memory again
                if time.monotonic() >= until:
                    break
        return scheduler.done()

    def _ask_network(self, observations: Observations) -> Any:
        scheduler, network = self._scheduler, cast(NetworkEvaluator, self.evaluator)
        assert scheduler is not None
        # The first replies come whole, so that their shapes and sums are checked.
        if self._gathers_legal and self._probabilities.settled:
            self._legal = scheduler.legal_places()
        return network._answer_batch(observations, self._legal, scheduler.fill_ahead)

    def _evaluate(self, observations: Observations) -> Any:
        assert self._scheduler is not None
        if self._latents is not None:
            return self._latents(Requests.of(observations))
        if isinstance(self.evaluator, StateEvaluator):
            return self.evaluator.fn([user_state(self.game, s) for s in self._scheduler.states()])
        assert callable(self.evaluator), "a native backend hands out no batch"
        return self.evaluator(observations)

    def start(
        self,
        tasks: Sequence[_core.Task] | _core.GameRange,
        on_finished: Callable[[int], None] | None = None,
        audit: BatchAudit | None = None,
    ) -> _core.Scheduler:
        """`on_finished` gets the index of each task that ends. The threads live until `close`.

        A list without `on_finished` is an MCTS's kept tree, whose latent states are kept too.
        """
        self._on_finished, self._audit = on_finished, audit
        self._next_collection = 0.0
        self._warnings: set[str] = set()
        evaluator, self._latents = self.evaluator, self._kept_latents
        is_kept = on_finished is None and isinstance(tasks, Sequence)
        if isinstance(evaluator, LearnedEvaluator) and not is_kept:
            self._latents = evaluator.new_latents()
        self._scheduler = _core.Scheduler(
            self.core, self._backend, self.scheduling, tasks, self._cache, raise_if_interrupted
        )
        if self.stopping:
            self._scheduler.stop()
        return self._scheduler

    def take(self, until: float = math.inf) -> Observations | None:
        """The next batch; or None when every task has ended, or that time has come."""
        scheduler = self._scheduler
        assert scheduler is not None
        # The scheduler also returns without a batch now and then, so that Python handles signals.
        while not scheduler.done():
            raise_if_interrupted()
            observations = scheduler.take()
            if self._audit is not None:
                self._audit.taken(scheduler.drain_events(), observations)
            if observations is None or time.monotonic() >= self._next_collection:
                self._collect_finished()
            if observations is not None:
                self._rows, self._legal = len(observations), None
                return observations
            if warning := self._backend.take_warning():
                self._warn(warning)
            if time.monotonic() >= until:
                break
        return None

    def _collect_finished(self) -> None:
        assert self._scheduler is not None
        finished = []
        if self._on_finished is not None:
            for index in (finished := self._scheduler.drain_finished()):
                self._on_finished(index)
        if self.may_change_function:
            # Collection is never put off here, or the clock would decide what is cached.
            if finished:
                self._scheduler.fill_ahead()  # so that no worker is using the cache
                self.refresh()
        elif self.scheduling.pipeline and self.evaluator is not None and self._audit is None:
            self._next_collection = time.monotonic() + _COLLECTION_PERIOD

    def give(self, logits: Any, values: Any, *, lent: bool = False) -> None:
        """Answers the batch just taken. A reply that is refused leaves it waiting."""
        assert self._scheduler is not None
        shape = (self._rows, self._actions) if self._legal is None else self._legal.shape
        logits, values = read_batch(logits, values, shape, self._rows, self._values)
        # A drop-in has no config, and takes whatever its original does.
        watch, may_refuse = self._probabilities, self.config is not None
        if not watch.settled and (warning := watch.see(logits, may_refuse=may_refuse)):
            self._warn(warning)
        if self._value_range is not None:
            values = self._within_range(values, *self._value_range)
        self._scheduler.give_logits(logits, values, lent)
        if self._audit is not None:
            self._audit.given(logits, values)

    def _within_range(self, values: Floats, low: float, high: float) -> Floats:
        """Clips them, since a sound net's linear head overshoots, and must not outweigh a win."""
        # On a batch this small, min and max take several times as long.
        least, most = values.item(values.argmin()), values.item(values.argmax())
        if (low <= least and most <= high) or not math.isfinite(most - least):
            return values  # The engine refuses NaN and infinity, and names their position.
        if max(low - least, most - high) > _ROUNDING_SHARE * (high - low):
            self._warn(
                "the evaluator gave a value outside the game's value_range "
                f"{self.game.value_range}. It counts as the nearer end of that range; squash or "
                "rescale the values"
            )
        return values.clip(np.float32(low), np.float32(high))

    @property
    def is_running(self) -> bool:
        return self._scheduler is not None

    @property
    def awaits_reply(self) -> bool:
        return self._scheduler is not None and self._scheduler.awaits_reply()

    def stop(self) -> None:
        """Ends the running searches within a batch. Any thread may call it."""
        self.stopping = True
        if (scheduler := self._scheduler) is not None:
            scheduler.stop()

    def snapshot(self, task: int) -> dict[str, Any] | None:
        """The fields of a running task's result so far; None until its root is evaluated."""
        return None if self._scheduler is None else self._scheduler.snapshot(task)

    def close(self) -> None:
        """Drops the pending leaves, so that the trees can be searched again."""
        scheduler, self._scheduler = self._scheduler, None
        self._on_finished = self._audit = self._latents = None  # which hold the tasks' memory
        if scheduler is not None:
            scheduler.close()

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            # The text and the place never vary, so Python shows it once and not at every search.
            warnings.warn(text, RuntimeWarning, stacklevel=1)


def _check_for_learned_model(game: Game, config: SearchConfig, audit: bool) -> None:
    require_one_value(game)
    wanted = {name: getattr(config, name) for name in ("solver", "transpositions", "canonical")}
    for name, is_wanted in (wanted | {"audit": audit}).items():
        if is_wanted:
            raise ValueError(f"{name} needs real positions, which a learned model does not have")
