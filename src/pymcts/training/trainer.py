"""The training loop:

    lanes --packed samples--> window --batches--> learner --weights--> lanes

Which weights play which games is fixed by the games' numbers, and never by the clock. So a resumed
run equals an unbroken one, unless a limit in minutes sets its schedule. The lock, the signals and
metrics.csv are in runs/run.py.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pymcts.games.environment import is_general_environment
from pymcts.nn import save_model
from pymcts.nn.devices import CPU, seeded
from pymcts.nn.model import Model
from pymcts.nn.symmetry import canonical_openings
from pymcts.runs.metrics import Row
from pymcts.runs.run import Budget, Run
from pymcts.search.results import warn_if_cut_off
from pymcts.training.config import OptimizerConfig, TrainConfig
from pymcts.training.evaluation import Evaluation
from pymcts.training.folder import TrainingFolder
from pymcts.training.lanes.jobs import Advance, Lane, Played, SelfPlayJob
from pymcts.training.lanes.pool import Lanes, OwnThread, Pending
from pymcts.training.learner import fresh_samples
from pymcts.training.merging import merged
from pymcts.training.rating import Rater
from pymcts.training.reanalysis import reanalyse
from pymcts.training.records import RecordedGames
from pymcts.training.samples import PackedSamples
from pymcts.training.state import RunState
from pymcts.training.window import Window

_REHEARSAL_EPOCHS = 4
_REVIVAL_PERIOD = 16  # iterations


@dataclass(frozen=True, kw_only=True)
class Status:
    """What the trainer is doing now."""

    iteration: int
    phase: str
    """For display, such as "self-play", "training" or "reference match"."""
    phase_done: float
    """From 0 to 1, as is `run_done`."""
    run_done: float


class _Games(NamedTuple):
    """An iteration's self-play: under way, or else stored by an earlier start."""

    games: int
    pending: Pending | None
    stored: tuple[PackedSamples, Row] | None


class Trainer:
    def __init__(
        self,
        config: TrainConfig,
        folder: TrainingFolder,
        state: RunState,
        lanes: Lanes,
        own_lane: Lane,
        records: RecordedGames | None,
        on_status: Callable[[Status], None],
    ) -> None:
        """`own_lane` is for the games that it plays on its own thread."""
        self._config, self._folder, self._state, self._lanes = config, folder, state, lanes
        self._game, self._records, self._on_status = own_lane.game, records, on_status
        # A match on an accelerator needs two more evaluators, so only one lane gets to play any.
        matches = OwnThread(own_lane) if own_lane.accelerated else lanes
        self._evaluation = Evaluation(self._game, config, folder, matches)
        self._rater = Rater(own_lane, config, state.rated)
        self._merged = Window(state.window.ring, state.learner.device)
        self._games: deque[_Games] = deque()  # of the next iterations
        # Overlapped iterations may end together, so times are taken over as many as can.
        self._arrivals: deque[float] = deque(maxlen=len(state.playing_nets))
        self._durations: deque[float] = deque(maxlen=len(state.playing_nets))

    def start(self, run: Run, budget: Budget) -> None:
        self._run, self._budget = run, budget
        self._is_over = self._state.counters.iteration >= budget.iterations
        if not self._folder.checkpoints.iterations():
            self._state.end_iteration()
        if self._records:
            self._records.resume(self._state.bookmark)
        elif not self._state.rehearses:
            self._start_games()

    def loop(self, on_iteration: Callable[[Row], None]) -> None:
        try:
            while not (self._is_over or self._run.should_stop()):
                if row := self._run.step(self._iterate, self._state.end_iteration):
                    on_iteration(row)
        finally:
            self._state.save()
        if self._records and self._records.are_left:
            self._records.report()

    def _iterate(self) -> Row:
        """One iteration. Returns its row of metrics.csv."""
        state, counters, budget = self._state, self._state.counters, self._budget
        if state.rehearses:
            self._rehearse()
        used, began = budget.used(counters.iteration), budget.seconds
        if not (recorded := self._take_records()):
            self._start_games()
        counters.iteration += 1
        config = self._config.at(counters.iteration)

        fresh, row = recorded or self._collect_games()
        with _timed(row, "training_seconds"):
            state.window.slide(fresh, counters.iteration, config.data)
            row["window"] = state.window.size
            if state.window.size >= config.data.warm_up:
                row |= self._learn(config, fresh.size, used)
        self._durations.append(budget.seconds - began)
        self._evaluate(state.candidate(config.optimizer.average), row)

        counters.seconds = budget.seconds
        return {name: getattr(counters, name) for name in ("iteration", "seconds", "games")} | row

    def _take_records(self) -> tuple[PackedSamples, Row] | None:
        """The next iteration's samples, if the records have any left."""
        if not (self._records and self._records.are_left):
            return None
        state, iteration = self._state, self._state.counters.iteration + 1
        config, advance = self._config.at(iteration), self._phase("reading records", 1)
        targets = state.learner.algorithm.targets(config)
        taken = self._records.take(targets, config.play.value_trace, iteration, advance)
        state.bookmark = self._records.bookmark
        if taken:
            self._folder.save_samples(iteration, *taken)
            state.counters.games += int(taken[1]["new_games"])
        return taken

    def _start_games(self) -> None:
        """Those of every iteration whose net is known by now."""
        state, counters, folder = self._state, self._state.counters, self._folder
        if not self._games:
            self._arrivals.append(time.perf_counter())
        for ahead in range(len(self._games), len(state.playing_nets)):
            if (iteration := counters.iteration + 1 + ahead) > self._budget.iterations:
                return
            if folder.replay.path(iteration).exists() and (
                stored := folder.load_samples(iteration, "playing its games again")
            ):
                self._games.append(_Games(int(stored[1]["new_games"]), None, stored))
                continue
            config = self._config.at(iteration)
            first, play = counters.games + sum(each.games for each in self._games), config.play
            if config.symmetry.canonical_openings:
                play = replace(play, first_moves=canonical_openings(self._game))
            job = SelfPlayJob(
                range(first, first + config.self_play.games),
                config.seed,
                config.search,
                play,
                config.self_play.batch_size,
                state.learner.algorithm.targets(config),
                iteration,
            )
            pending = self._lanes.start(job, state.playing_nets[ahead])
            self._games.append(_Games(len(job.ids), pending, None))

    def _collect_games(self) -> tuple[PackedSamples, Row]:
        games, pending, stored = self._games[0]
        if pending is not None:
            began = time.perf_counter()
            played: Played = pending(self._phase("self-play", games))
            ended = time.perf_counter()
            if not is_general_environment(self._game):  # There, a cut is just a time limit.
                warn_if_cut_off(played.totals["cut_off"], games)
            row = _self_play_metrics(played, (ended - self._arrivals[0]) / len(self._arrivals))
            stored = played.samples, row | {"self_play_seconds": ended - began}
            self._folder.save_samples(self._state.counters.iteration, *stored)
            if len(self._games) > 1:
                self._arrivals.append(ended)
        assert stored is not None
        self._games.popleft()
        self._state.counters.games += games
        return stored

    def _learn(self, config: TrainConfig, new_samples: int, used: float) -> Row:
        learner, window, settings = self._state.learner, self._state.window, config.optimizer
        if config.data.reanalyse:
            reanalyse(window, learner.value_of, config.data.reanalyse, self._game.discount)
        if self._state.counters.iteration % _REVIVAL_PERIOD == 0:
            learner.revive(window)
        fresh = fresh_samples(window, new_samples)
        if config.data.merge:
            distinct = merged(window.contents().to(CPU), config.data.merge)
            self._merged.add(distinct, distinct.size, room=window.ring.size)
            window = self._merged
        steps = _step_count(settings, window, new_samples)
        with seeded(self._seed(), learner.device):
            row = learner.learn(window, fresh, steps, settings, used, self._phase("training", 1))
        return row | {"trained_on": window.size}

    def _rehearse(self) -> None:
        """Trains a net that could not take the weights of `init` on that run's samples."""
        state, learner, window = self._state, self._state.learner, self._state.window
        if window.size:
            settings, fresh = self._config.optimizer, fresh_samples(window, window.size)
            steps = max(_REHEARSAL_EPOCHS * window.size // settings.batch_size, 1)
            with seeded(self._seed(), learner.device):
                advance = self._phase("the samples of init", 1)
                learner.learn(window, fresh, steps, settings, 0, advance)
            state.play_with_learners_net()
        state.rehearses = False

    def _evaluate(self, candidate: Model, row: Row) -> None:
        """Plays the matches that are due, and accepts the new net if it passes the gate."""
        state, counters, budget = self._state, self._state.counters, self._budget
        iteration, settings = counters.iteration, self._config.evaluation
        seed, progress = self._seed(), self._phase
        with _timed(row, "evaluation_seconds"):
            scores, passes = self._evaluation.gate(candidate, state.accepted, seed, progress)
            state.playing_nets.append(candidate if passes else state.accepted)
            counters.accepted = iteration if passes else counters.accepted
            counters.best = counters.best if settings.gate is None else counters.accepted
            row |= scores | {"accepted": counters.accepted}
            if settings.reference == iteration:
                save_model(candidate, self._folder.reference)
            # All that follows only measures, so Ctrl-C from here on keeps the iteration.
            with self._run.optional():
                scores, mean = self._evaluation.measure(candidate, iteration, seed, progress)
                row |= scores
                if settings.gate is None and mean is not None and mean >= counters.best_score:
                    counters.best, counters.best_score = iteration, mean
        with self._run.optional():
            # The last rating belongs in the last row, so the end is decided here.
            needed = self._durations[0] + self._rater.seconds_wanted(budget)
            self._is_over = self._run.should_stop() or not budget.allows(iteration + 1, needed)
            if not self._run.is_interrupted:
                row |= self._rater.rate(
                    state.accepted, row, budget, self._is_over, iteration, seed, progress
                )

    def _seed(self) -> int:
        numbers = self._config.seed, self._state.counters.iteration
        return int(np.random.SeedSequence(numbers).generate_state(1)[0])

    def _phase(self, phase: str, total: int) -> Advance:
        """Reports that a phase has begun, and returns the function that reports its progress."""
        done, iteration = 0.0, max(self._state.counters.iteration, 1)
        status = partial(Status, iteration=iteration, phase=phase)

        def advance(amount: float) -> None:
            nonlocal done
            done += amount
            self._on_status(
                status(phase_done=done / total, run_done=self._budget.used(iteration - 1))
            )

        advance(0)
        return advance


def _step_count(config: OptimizerConfig, window: Window, new_samples: int) -> int:
    rows = config.epochs * window.size if config.epochs else config.reuse * new_samples
    return config.steps or max(round(rows / config.batch_size), 1)


def _self_play_metrics(played: Played, seconds: float) -> Row:
    totals, games = played.totals, played.totals["games"]
    return {
        "new_games": games,
        "new_samples": played.samples.size,
        "game_length": totals["plies"] / games,
        "first_seat_return": totals["first_seat_return"] / games,
        "truncated": totals["truncated"],
        **{f"{x}_per_second": totals[x] / seconds for x in ("games", "simulations", "evaluations")},
    }


@contextmanager
def _timed(row: Row, name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    row[name] = time.perf_counter() - began
