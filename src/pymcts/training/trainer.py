"""The loop: play, remember, learn, judge, save."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pymcts.games import Game
from pymcts.runs.guard import Stop
from pymcts.runs.metrics import MetricsFile, Row
from pymcts.training import replay
from pymcts.training.config import TrainConfig
from pymcts.training.evaluation import Evaluation
from pymcts.training.generation import Generation
from pymcts.training.samples import Samples
from pymcts.training.schedule import Budget
from pymcts.training.state import State
from pymcts.training.status import Status
from pymcts.training.torch_globals import seeded
from pymcts.training.workers.base import Workers
from pymcts.training.workers.jobs import Advance, Job


class Trainer:
    def __init__(
        self,
        game: Game,
        config: TrainConfig,
        state: State,
        workers: Workers,
        budget: Budget,
        on_status: Callable[[Status], None],
    ) -> None:
        self._config = config
        self._state = state
        self._workers = workers
        self._budget = budget
        self._on_status = on_status
        self._generation = Generation(game, config, state, workers)
        self._evaluation = Evaluation(game, config, state, self._play)
        self._metrics = MetricsFile(state.folder.metrics, keep_through=state.counters.iteration)

    def run(self, stop: Stop) -> Iterator[Row]:
        """Yields each iteration's metrics once it is saved. A signal drops the one under way."""
        counters, expected_seconds = self._state.counters, 0.0
        while not stop() and self._budget.allows(counters.iteration + 1, expected_seconds):
            began = self._budget.seconds
            row = stop.unless_asked(self._iterate)
            if row is None:
                return
            self._metrics.append(row)
            self._state.save()
            expected_seconds = self._budget.seconds - began - row["evaluation_seconds"]
            yield row

    def _iterate(self) -> Row:
        state, counters = self._state, self._state.counters
        used = self._budget.used(counters.iteration)
        counters.iteration = iteration = counters.iteration + 1
        config = self._config.at(iteration)
        seed = int(np.random.SeedSequence([config.seed, iteration]).generate_state(1)[0])

        is_last = iteration == self._budget.iterations
        fresh, row = self._generation.samples(
            iteration, is_last, lambda games: self._progress("self-play", games)
        )
        with _timed(row, "training_seconds"):
            most = replay.capacity(config.data, state.accepted.spec)
            state.window = window = replay.slide(state.window, fresh, iteration, config.data, most)
            row["window"] = window.size
            if window.size >= config.data.warm_up:
                row |= self._learn(window, fresh, config, used, seed)
        with _timed(row, "evaluation_seconds"):
            row |= self._evaluation.judge(state.snapshot(), iteration, seed)

        counters.seconds = self._budget.seconds
        return {"iteration": iteration, "seconds": counters.seconds, "games": counters.games} | row

    def _learn(
        self, window: Samples, fresh: Samples, config: TrainConfig, used: float, seed: int
    ) -> Row:
        if config.data.merge:
            window = window.merged(config.data.merge)
        with seeded(seed):
            advance = self._progress("training", 1)
            figures = self._state.learner.learn(window, fresh, config.optimizer, used, advance)
        return figures | {"trained_on": window.size}

    def _play(self, phase: str, job: Job, *evaluators: Any) -> list[Any]:
        return self._workers.start(job, *evaluators)(self._progress(phase, len(job.ids)))

    def _progress(self, phase: str, total: int) -> Advance:
        iteration, done = self._state.counters.iteration, 0.0

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            used = self._budget.used(iteration - 1)
            self._on_status(
                Status(iteration=iteration, phase=phase, phase_done=done / total, run_done=used)
            )

        advance(0)
        return advance


@contextmanager
def _timed(row: Row, name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    row[name] = time.perf_counter() - began
