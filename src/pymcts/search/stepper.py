"""A search that hands out its batches, for people who run inference themselves."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from pymcts._core import Exclusive
from pymcts._support.dice import resolve_seed
from pymcts.errors import EvaluatorError
from pymcts.games import Game
from pymcts.games.game import State
from pymcts.search.config import PlayConfig, SearchConfig
from pymcts.search.determinism import DeterminismCheck
from pymcts.search.evaluators import Observations
from pymcts.search.jobs import Games, Job, Searches
from pymcts.search.loop import BatchLoop
from pymcts.search.results import Episode, SearchResult
from pymcts.search.session import Session
from pymcts.search.settings import Resources

_Result = TypeVar("_Result")


class Stepper(Generic[_Result]):
    """Hands out batches of observations, and takes their evaluations back.

        steps = Stepper.search(game, states, config)
        while (observations := steps.take()) is not None:
            steps.give(*evaluate(observations))
        results = steps.results()

    After an error, go on with `take`. Finished searches and games are kept, and the others begin
    again with the same random numbers.
    """

    def __init__(self, job: Job[_Result], /) -> None:
        if not isinstance(job, Job):
            raise TypeError("make a Stepper with Stepper.search(...) or Stepper.self_play(...)")
        self._job = job
        self._loop: BatchLoop | None = self._start()
        self._exclusive = Exclusive("Stepper")
        self._waiting: Observations | None = None
        self._done = False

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
        session = Session.configured(game, None, config, Resources(batch_size, threads, pipeline))
        states, sampling = list(states), DeterminismCheck(game)
        return Stepper(Searches(session, sampling, states, resolve_seed(seed), range(len(states))))

    @staticmethod
    def self_play(
        game: Game,
        config: SearchConfig = SearchConfig(),
        *,
        games: int = 1,
        first_game: int = 0,
        starts: Iterable[State] | None = None,
        play: PlayConfig = PlayConfig(),
        batch_size: int | None = None,
        threads: int | None = None,
        seed: int | None = None,
        pipeline: bool = False,
        audit: bool = False,
    ) -> "Stepper[Episode]":
        """As `pymcts.self_play`."""
        resources = Resources(batch_size, threads, pipeline)
        session = Session.configured(game, None, config, resources, self_play=True)
        return Stepper(
            Games(
                session,
                play,
                games=games,
                first_game=first_game,
                starts=starts,
                seed=seed,
                audit=audit,
            )
        )

    def take(self) -> Observations | None:
        """The batch that awaits its evaluation, or None when all the work is done."""
        with self._exclusive.hold():
            if self._waiting is None and not self._done:
                try:
                    self._loop = self._loop or self._start()
                    self._waiting = self._loop.take()
                except BaseException:
                    self._end_loop()
                    raise
                if self._waiting is None:
                    self._done = True
                    self._end_loop()
            return self._waiting

    def give(self, logits: Any, values: Any) -> None:
        """Answers that batch. After a wrong shape or NaN it still waits, so try again."""
        with self._exclusive.hold():
            if self._waiting is None or (loop := self._loop) is None:
                raise ValueError("no batch awaits an answer: call take() first")
            try:
                loop.give(logits, values)
                self._waiting = None
            except BaseException as error:
                if not (isinstance(error, EvaluatorError) and loop.scheduler.awaits_reply()):
                    self._end_loop()
                raise

    def results(self) -> list[_Result]:
        """In the order of the states, or of the games' ids."""
        if not self._done:
            raise ValueError("the work is not done until take() returns None")
        return self._job.results()

    def _start(self) -> BatchLoop:
        loop = self._job.session.start(*self._job.remaining())
        loop.scheduler.check_at_once()  # so that `give` itself refuses NaN, even in a pipeline
        return loop

    def _end_loop(self) -> None:
        loop, self._loop, self._waiting = self._loop, None, None
        if loop is not None:
            loop.close()
