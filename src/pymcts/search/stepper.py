"""The search turned inside out, for people who run inference themselves."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from pymcts._core import Exclusive
from pymcts.errors import EvaluatorError
from pymcts.games.game import Game, State
from pymcts.search.config import PlayConfig, SearchConfig
from pymcts.search.driver import Run
from pymcts.search.evaluators import Observations
from pymcts.search.jobs import Games, Searcher, read_result
from pymcts.search.results import Episode, SearchResult
from pymcts.search.settings import Resources, resolve_seed

_Result = TypeVar("_Result")


class Stepper(Generic[_Result]):
    """Hands out batches of observations, and takes their evaluations back.

    steps = Stepper.search(game, states, config)
    while (observations := steps.take()) is not None:
        steps.give(*evaluate(observations))
    results = steps.results()
    """

    def __init__(self, run: Run, collect: Callable[[], list[_Result]]) -> None:
        """Use `Stepper.search` or `Stepper.self_play`."""
        self._run = run
        self._collect = collect
        self._exclusive = Exclusive("Stepper")
        self._waiting: Observations | None = None
        self._done = False
        self._failure: str | None = None

    @staticmethod
    def search(
        game: Game,
        states: Iterable[State],
        config: SearchConfig = SearchConfig(),
        *,
        batch_size: int | None = None,
        threads: int | None = None,
        seed: int | None = None,
        pipeline: bool = False,
    ) -> "Stepper[SearchResult]":
        """As `MCTS.search_many`."""
        searcher = Searcher(game, None, config, Resources(batch_size, threads, pipeline))
        states = list(states)
        tasks = searcher.tasks(states, resolve_seed(seed), range(len(states)))
        return Stepper(searcher.run(tasks), lambda: [read_result(task) for task in tasks])

    @staticmethod
    def self_play(
        game: Game,
        config: SearchConfig = SearchConfig(),
        *,
        games: int = 1,
        first_game: int = 0,
        play: PlayConfig = PlayConfig(),
        batch_size: int | None = None,
        threads: int | None = None,
        seed: int | None = None,
        pipeline: bool = False,
    ) -> "Stepper[Episode]":
        """As `pymcts.self_play`."""
        resources = Resources(batch_size, threads, pipeline)
        searcher = Searcher(game, None, config, resources, self_play=True)
        playing = Games(searcher, play, games=games, first_game=first_game, seed=seed)
        return Stepper(playing.run, playing.episodes)

    def take(self) -> Observations | None:
        """The batch that awaits its evaluation, or None when all the work is done."""
        with self._exclusive:
            self._refuse_if_failed()
            if self._waiting is None and not self._done:
                try:
                    self._waiting = self._run.take()
                except BaseException as error:
                    self._fail(error)
                    raise
                if self._waiting is None:
                    self._done = True
                    self._run.close()
            return self._waiting

    def give(self, logits: Any, values: Any) -> None:
        """Answers that batch. After a wrong shape or NaN it still waits, so try again."""
        with self._exclusive:
            self._refuse_if_failed()
            if self._waiting is None:
                raise ValueError("no batch awaits an answer: call take() first")
            try:
                self._run.give(logits, values)
            except BaseException as error:
                if not (isinstance(error, EvaluatorError) and self._run.engine.awaits_reply()):
                    self._fail(error)
                raise
            self._waiting = None

    def results(self) -> list[_Result]:
        if not self._done:
            raise ValueError("the work is not done until take() returns None")
        return self._collect()

    def _fail(self, error: BaseException) -> None:
        self._failure = repr(error)
        self._run.close()

    def _refuse_if_failed(self) -> None:
        if self._failure is not None:
            raise RuntimeError(f"this Stepper was ended by {self._failure}; make a new one")
