"""The one way from Python into the engine."""

from collections.abc import Callable, Sequence
from contextlib import closing
from numbers import Integral
from typing import Any, Self

from numpy.typing import NDArray

from pymcts import _core
from pymcts.games import Game
from pymcts.games.game import State, require_observe
from pymcts.games.native import core_game, core_root
from pymcts.search.audit import BatchAudit
from pymcts.search.config import PlayConfig, SearchConfig
from pymcts.search.evaluators import MANY_ACTIONS, Evaluator, as_base_evaluator
from pymcts.search.interrupts import raise_if_interrupted
from pymcts.search.loop import BatchLoop
from pymcts.search.settings import (
    Resources,
    batch_for_trees,
    in_bytes,
    play_settings,
    scheduler_settings,
    search_settings,
)

Answer = Callable[[_core.Scheduler], tuple[NDArray[Any], NDArray[Any]]]
"""Reads a batch's states from the scheduler, and returns their probabilities and values."""

# With a pipeline, results are collected this often, in seconds. An accelerator idles meanwhile, and
# collecting many at once takes a third of the time for each.
_COLLECTION_PERIOD = 0.05


class Session:
    """A game, an evaluator and a cache, which run one list of tasks after another.

    The evaluator is None if the caller answers the batches itself.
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
        """With `audit`, even a native net gets its batches through Python, to be checked."""
        self.game, self.evaluator = game, evaluator
        self._evaluator = evaluator = as_base_evaluator(evaluator)
        self.core = evaluator._searched_game(core_game(game))
        self.settings = _core.Settings()
        """The settings of each new tree."""
        self.scheduling = _core.SchedulerSettings()
        """The scheduler's settings for the next list of tasks."""
        self.reports_to_user = False
        """Whether `on_finished` runs a user's code, which may train the evaluator."""
        self._least_batch: int | None = None  # if the batch is to grow with the number of tasks
        self._config: SearchConfig | None = None  # The engine holds a CustomRule only weakly.
        self._backend = evaluator._backend(game, self.core, canonical, audit)
        self._replies = evaluator._reply_reader(game)
        self._evaluate_kept_trees = evaluator._batch_function(game)
        has_many_actions = game.num_actions >= MANY_ACTIONS
        self._gathers_legal = evaluator._gathers_legal and has_many_actions and not audit
        self._cache_mb = cache_mb if self._backend.cacheable and evaluator._is_cacheable else 0
        self._cache = _core.Cache(in_bytes(cache_mb)) if self._cache_mb else None
        self._versions: tuple[object, int | None] = None, None  # `weights_version`, `refresh()`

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
        canonical = config.canonical
        if canonical is None:
            canonical = getattr(evaluator, "canonical", False) is True
        game, evaluator = as_base_evaluator(evaluator)._for_game(game)
        evaluator._check_search(game, config, audit)
        # This checks the game's attributes, so whatever reads them comes after it.
        session = cls(game, evaluator, cache_mb=config.cache_mb, canonical=canonical, audit=audit)
        if evaluator._reads_observations:
            require_observe(game)
        if reason := evaluator._mismatch(game):
            raise ValueError(reason)
        if canonical and not game.symmetries:
            raise ValueError("canonical evaluation needs a game that declares symmetries")
        session._config = config
        session._replies.refuses_probabilities = True
        session.settings = search_settings(game, config, evaluator, self_play)
        session.scheduling = scheduler_settings(game, config, evaluator, resources, self_play)
        if session.scheduling.batch_size == 1:
            session.settings.leaves = 1
        elif evaluator.accelerated and resources.batch_size is None:
            session._least_batch = session.scheduling.batch_size
        return session

    def play_settings(self, play: PlayConfig) -> _core.PlaySettings:
        return play_settings(self.game, play, self._evaluator, self.settings)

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
        evaluator = self._evaluator
        declared = getattr(evaluator, "weights_version", None)
        if declared is not None and not isinstance(declared, Integral | str):
            raise TypeError(f"weights_version must be a whole number or a string, not {declared!r}")
        versions = declared, evaluator.refresh()
        changed, self._versions = versions != self._versions, versions
        is_known = declared is not None or trust_functions or evaluator._refresh_sees_every_change()
        if changed:
            self._replies.start_over()
        if self._cache is not None and (changed or not is_known):
            self._cache.clear()
        return changed

    def reuse_cache_of(self, earlier: "Session") -> None:
        """Takes over its cache, emptied. A new one would fault in every page of memory again."""
        if earlier._cache is not None and earlier._cache_mb == self._cache_mb:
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
        with closing(self.start(tasks, on_finished, audit)) as loop:
            loop.go_on(answer=answer)

    def start(
        self,
        tasks: Sequence[_core.Task] | _core.GameRange,
        on_finished: Callable[[int], None] | None = None,
        audit: BatchAudit | None = None,
    ) -> BatchLoop:
        """`on_finished` gets the index of each task that ends.

        Without it, a list of tasks searches trees that the caller keeps, as an MCTS does. A learned
        model's latent states for those trees last as long as the session.
        """
        evaluator, scheduling = self._evaluator, self.scheduling
        if self._least_batch is not None and isinstance(tasks, Sequence):
            scheduling.batch_size = batch_for_trees(self.game, self._least_batch, len(tasks))
        is_kept = on_finished is None and isinstance(tasks, Sequence)
        may_change = self.reports_to_user and not evaluator._copies_weights
        # Finished tasks are usually reported in groups, by the clock. But the user's callback may
        # change the evaluator, which empties the cache, and the results must not depend on when
        # that happens. An audit and a Stepper also need each result as soon as it exists.
        is_urgent = may_change or audit is not None or evaluator._is_caller
        return BatchLoop(
            evaluate=self._evaluate_kept_trees if is_kept else evaluator._batch_function(self.game),
            scheduler=_core.Scheduler(
                self.core, self._backend, scheduling, tasks, self._cache, raise_if_interrupted
            ),
            backend=self._backend,
            evaluator=evaluator,
            threads=scheduling.threads,
            replies=self._replies,
            gathers_legal=self._gathers_legal,
            audit=audit,
            on_finished=on_finished,
            collection_period=_COLLECTION_PERIOD if scheduling.pipeline and not is_urgent else 0,
            refresh=self.refresh if may_change else None,
        )
