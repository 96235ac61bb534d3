"""The two kinds of work that an engine is given: positions to search, and games to play."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pymcts import _core
from pymcts.arguments import flag, whole
from pymcts.games.bridge import core_game, core_root
from pymcts.games.game import Game, State
from pymcts.search.audit import BatchAudit
from pymcts.search.config import PlayConfig, SearchConfig
from pymcts.search.driver import Run
from pymcts.search.evaluators import Evaluator
from pymcts.search.results import Episode, SearchResult, SearchStats
from pymcts.search.settings import (
    Resources,
    engine_settings,
    make_cache,
    play_settings,
    resolve_seed,
    search_settings,
)

MAX_GAMES = 1_000_000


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
        self.settings = search_settings(game, config, evaluator, self_play=self_play)
        self.engine = engine_settings(game, config, evaluator, resources, self_play=self_play)
        if self.engine.batch_size == 1:
            self.settings.leaves = 1
        self.cache = make_cache(config, evaluator)

    def plant(self, state: State, seed: int, stream: int) -> _core.Search:
        """A new tree, with its own random numbers."""
        tree = _core.Search(self.core, self.settings, seed, stream)
        tree.set_root(core_root(self.game, state))
        return tree

    def tasks(
        self, states: Sequence[State], seed: int, streams: Iterable[int]
    ) -> list[_core.SearchTask]:
        """A search of each state, whose tree is freed as soon as it ends."""
        return [
            _core.SearchTask(self.plant(state, seed, stream), False)
            for state, stream in zip(states, streams, strict=True)
        ]

    def run(self, tasks: Sequence[_core.Task], **options: Any) -> Run:
        return Run(self.game, self.core, self.engine, tasks, self.cache, **options)


def read_result(task: _core.SearchTask) -> SearchResult:
    fields = task.fields()
    return SearchResult(stats=SearchStats(**fields.pop("stats")), **fields)


class Games:
    """Games of self-play, and the run that plays them."""

    def __init__(
        self,
        searcher: Searcher,
        play: PlayConfig,
        *,
        games: int,
        first_game: int,
        seed: int | None,
        audit: bool = False,
        on_episode: Callable[[Episode], None] | None = None,
    ) -> None:
        count = whole("games", games, 0, MAX_GAMES)
        first = whole("first_game", first_game, 0, 2**63 - MAX_GAMES)
        seed = resolve_seed(seed)
        settings = play_settings(searcher.game, play, searcher.settings)
        tasks = {
            index: _core.EpisodeTask(searcher.core, settings, seed, first + index)
            for index in range(count)
        }
        searcher.engine.audit = flag("audit", audit)
        auditor = BatchAudit(searcher.game) if audit else None
        self._episodes: list[Episode] = []
        episodes = self._episodes  # not through self, so that the run holds no cycle

        def collect(index: int) -> None:
            episodes.append(Episode(**tasks.pop(index).fields()))
            if auditor is not None:
                auditor.finished(episodes[-1])
            if on_episode is not None:
                on_episode(episodes[-1])

        self.run = searcher.run(list(tasks.values()), on_finished=collect, observer=auditor)

    def episodes(self) -> list[Episode]:
        return sorted(self._episodes, key=lambda episode: episode.id)
