"""What every way of searching sets up first."""

from collections.abc import Callable, Sequence

from pymcts import _core
from pymcts.games.bridge import core_game, core_root
from pymcts.games.game import Game, State
from pymcts.search.config import SearchConfig
from pymcts.search.driver import Observer, Run
from pymcts.search.evaluators import Evaluator, NetworkEvaluator
from pymcts.search.sampling import SamplingWatch
from pymcts.search.settings import Resources, engine_settings, make_cache, search_settings


class Searcher:
    """A game, a configuration and a cache, in the engine's terms."""

    def __init__(
        self,
        game: Game,
        evaluator: Evaluator | None,
        config: SearchConfig,
        resources: Resources,
        *,
        self_play: bool = False,
    ) -> None:
        self.game = game
        self.core = core_game(game)
        if isinstance(evaluator, NetworkEvaluator) and (reason := evaluator._mismatch(game)):
            raise ValueError(reason)
        self.settings = search_settings(game, config, evaluator, self_play=self_play)
        self.engine = engine_settings(game, config, evaluator, resources, self_play=self_play)
        if self.engine.batch_size == 1:
            self.settings.leaves = 1
        self.cache = make_cache(config, evaluator)
        self.sampling = SamplingWatch(game)

    def plant(self, state: State, seed: int, stream: int) -> _core.Search:
        """A new tree, with its own random numbers."""
        tree = _core.Search(self.core, self.settings, seed, stream)
        tree.set_root(core_root(self.game, state))
        return tree

    def run(
        self,
        tasks: Sequence[_core.Task],
        on_finished: Callable[[int], None] | None = None,
        observer: Observer | None = None,
    ) -> Run:
        return Run(
            self.game,
            self.core,
            self.engine,
            tasks,
            self.cache,
            on_finished=on_finished,
            observer=observer,
        )
