"""The training loop: play, store the samples, learn, evaluate, save.

`Trainer` holds everything that a run carries from one iteration to the next, and nothing else
changes it. The lock, the signals and the writing of metrics.csv are in `pymcts.runs.Run`.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from pymcts.errors import FileError
from pymcts.nn import (
    Model,
    Symmetries,
    TensorFile,
    canonical_openings,
    load_model,
    load_weights,
    prefixed,
    save_model,
    seeded,
)
from pymcts.runs import Budget, Row, Run
from pymcts.search import Episode, QuietPlay, warn_if_cut_off
from pymcts.training.config import TrainConfig
from pymcts.training.evaluation import Evaluation, Progress
from pymcts.training.folder import Counters, TrainingFolder
from pymcts.training.learner import Learner
from pymcts.training.rating import Rater, Snapshot
from pymcts.training.reanalysis import reanalysed
from pymcts.training.replay import PackedSamples, pack_episodes, slide_window
from pymcts.training.warm_start import REHEARSAL_EPOCHS, CatchUp, WarmStart
from pymcts.training.workers import Pending, Workers
from pymcts.training.workers.jobs import Advance, SelfPlayJob, WorkerSetup

log = logging.getLogger("pymcts")


@dataclass(frozen=True, kw_only=True)
class Status:
    """What the trainer is doing now."""

    iteration: int
    phase: str
    """For display, such as "self-play", "training" or "reference match"."""
    phase_done: float
    """From 0 to 1, as is `run_done`."""
    run_done: float


class Trainer:
    def __init__(
        self,
        setup: WorkerSetup,
        config: TrainConfig,
        folder: TrainingFolder,
        learner: Learner,
        workers: Workers,
        start: WarmStart,
    ) -> None:
        """Resumes from the folder's newest checkpoint, or else begins a run with `start`.

        `setup` is for the games that it plays on its own thread.
        """
        game = setup.game
        self._game, self._config, self._folder = game, config, folder
        self._learner, self._workers = learner, workers
        self._symmetries = Symmetries.of(game) if config.symmetry.mode == "replace" else None
        self._openings = canonical_openings(game) if config.symmetry.canonical_openings else None

        # These and the learner are the state of the run, which a checkpoint restores.
        self.counters = Counters()
        self.window: PackedSamples | None = None
        self._accepted = learner.snapshot()  # The net that plays.
        self._earlier = self._accepted  # That of an iteration ago, which plays overlapped games.
        self._catch_up: CatchUp | None = None
        if checkpoint := folder.checkpoints.newest():
            self._resume(checkpoint)
        else:
            self._start_run(start)
        self._rater = Rater(setup, config, self._rated_snapshots(checkpoint))

        self._is_over = False
        self._evaluation = Evaluation(game, config, folder, workers)
        self._next_games: Pending | None = None  # With overlap, the next iteration's self-play.
        # Two overlapped iterations may end together, so that long and short ones alternate.
        period = 2 if config.workers.overlap else 1
        self._durations: deque[float] = deque(maxlen=period)
        self._games_began = deque([time.perf_counter()], maxlen=period)  # for the rates
        # The first replay file that each kept checkpoint needs; 0 for those of an earlier start.
        keep = config.log.keep_checkpoints
        self._replay_needed = deque([0] * keep, maxlen=keep)

    def loop(self, run: Run, budget: Budget, on_status: Callable[[Status], None]) -> Iterator[Row]:
        """Yields each iteration's metrics once they and its checkpoint are saved."""
        if not self._folder.checkpoints.iterations():
            self.save_checkpoint()
        iterate = partial(self._iterate, run, budget, on_status)
        self._is_over = self.counters.iteration >= budget.iterations
        while not (self._is_over or run.should_stop()):
            if row := run.step(iterate, self.save_checkpoint):
                yield row

    def _iterate(self, run: Run, budget: Budget, on_status: Callable[[Status], None]) -> Row:
        """One iteration. Returns its row of metrics.csv."""
        counters = self.counters
        used = budget.used(counters.iteration)
        counters.iteration = iteration = counters.iteration + 1
        config = self._config.at(iteration)
        seed = int(np.random.SeedSequence([config.seed, iteration]).generate_state(1)[0])
        progress = partial(_begin_phase, on_status, budget, iteration)
        if self._catch_up and iteration == 1:
            self._rehearse(config, seed, progress)

        began = budget.seconds
        fresh, row = self._self_play(config, progress, is_last=iteration == budget.iterations)

        with _timed(row, "training_seconds"):
            self.window = window = slide_window(self.window, fresh, iteration, config.data)
            row["window"] = window.size
            if window.size >= config.data.warm_up:
                if config.data.merge:
                    window = window.merged(config.data.merge)
                if count := config.data.reanalyse:
                    window = reanalysed(window, self._learner.value_of, count, self._game.discount)
                    fresh = window.last(fresh.size)
                with seeded(seed, self._learner.device):
                    advance = progress("training", 1)
                    row |= self._learner.learn(window, fresh, config.optimizer, used, advance)
                row["trained_on"] = window.size
        self._durations.append(budget.seconds - began)

        with _timed(row, "evaluation_seconds"):
            row |= self._evaluate(self._learner.snapshot(), seed, progress)

        # The last rating belongs in the last row, so the end is decided here.
        seconds_needed = self._durations[0] + self._rater.seconds_wanted(budget)
        self._is_over = run.should_stop() or not budget.allows(iteration + 1, seconds_needed)
        row |= self._rater.rate(
            self._accepted, iteration, row, budget, self._is_over, seed, progress
        )

        counters.seconds = budget.seconds
        return {"iteration": iteration, "seconds": counters.seconds, "games": counters.games} | row

    def _rehearse(self, config: TrainConfig, seed: int, progress: Progress) -> None:
        """Trains a net that could not take the weights of `init` on that run's samples."""
        if (window := self.window) is None:
            return
        settings = config.optimizer.model_copy(update={"epochs": REHEARSAL_EPOCHS, "steps": None})
        with seeded(seed, self._learner.device):
            self._learner.learn(window, window, settings, 0, progress("the samples of init", 1))
        self._accepted = self._earlier = self._learner.snapshot()

    def _self_play(
        self, config: TrainConfig, progress: Progress, is_last: bool
    ) -> tuple[PackedSamples, Row]:
        """Plays this iteration's games and stores their samples, unless an earlier start did.

        With `workers.overlap`, this also starts the next iteration's games, on the present weights.
        """
        iteration, folder, overlap = self.counters.iteration, self._folder, config.workers.overlap
        stored = None
        if folder.replay.path(iteration).exists():
            stored = folder.load_samples(iteration, "playing its games again")
        pending, self._next_games = self._next_games, None
        if not (stored or pending):
            self._games_began.clear()
            self._games_began.append(time.perf_counter())
            pending = self._start_games(iteration, self._earlier if overlap else self._accepted)
        self.counters.games += int(stored[1]["new_games"]) if stored else config.self_play.games
        if overlap and not is_last and not folder.replay.path(iteration + 1).exists():
            self._next_games = self._start_games(iteration + 1, self._accepted)
        if stored:
            return stored

        assert pending is not None
        advance, began = progress("self-play", config.self_play.games), time.perf_counter()
        episodes = SelfPlayJob.join(pending(advance))
        warn_if_cut_off(episodes, config.play.max_moves)
        samples = pack_episodes(episodes, iteration, config, self._learner.own_loss is not None)
        if self._symmetries:
            samples = samples.canonical(self._symmetries)
        ended = time.perf_counter()
        row = _self_play_metrics(episodes, (ended - self._games_began[0]) / len(self._games_began))
        row["self_play_seconds"] = ended - began
        self._games_began.append(ended)
        folder.save_samples(iteration, samples, row)
        return samples, row

    def _start_games(self, iteration: int, model: Model) -> Pending:
        config = self._config.at(iteration)
        if self._catch_up:
            model = self._catch_up.player(model, iteration - 1 - config.workers.overlap)
        # The workers stay quiet about games that are cut off, because `_self_play` warns of them.
        play = QuietPlay.like(config.play, first_moves=self._openings or config.play.first_moves)
        ids = range(self.counters.games, self.counters.games + config.self_play.games)
        job = SelfPlayJob(ids, config.seed, config.search, play, config.self_play.batch_size)
        return self._workers.start(job, model)

    def _evaluate(self, candidate: Model, seed: int, progress: Progress) -> Row:
        """Plays the matches that are due, and accepts the candidate if it passes the gate."""
        counters, iteration = self.counters, self.counters.iteration
        scores = self._evaluation.play(candidate, self._accepted, iteration, seed, progress)
        self._earlier = self._accepted
        if scores.passes_gate:
            self._accepted, counters.accepted = candidate, iteration
        if self._config.evaluation.gate is not None:
            counters.best = counters.accepted
        elif scores.mean is not None and scores.mean >= counters.best_score:
            counters.best, counters.best_score = iteration, scores.mean
        if self._config.evaluation.reference == iteration:
            save_model(candidate, self._folder.reference)
        row = scores.metrics | {"accepted": counters.accepted}
        if self._catch_up and (teacher := self._catch_up.opponent(iteration)):
            row |= self._evaluation.against_teacher(self._accepted, teacher, seed, progress)
            if row["teacher_score"] >= 0.5:
                self._catch_up.until = iteration
        return row

    def save_checkpoint(self) -> None:
        """Writes the checkpoint and the run's model, and deletes the files that are now too old."""
        counters, folder = self.counters, self._folder
        if self.window is not None and self.window.size:
            counters.window_from = max(int(self.window.iterations[0]), 0)
            counters.window_size = self.window.size
        tensors, info = self._learner.state()
        for number, snapshot in enumerate(self._rater.snapshots):
            tensors |= prefixed(f"rated{number}", snapshot.model.state_dict())
        info["rated"] = [snapshot.info() for snapshot in self._rater.snapshots]
        if self._catch_up and counters.iteration <= self._catch_up.until:
            info["taught_until"] = self._catch_up.until
        if counters.accepted != counters.iteration:
            tensors |= prefixed("accepted", self._accepted.state_dict())
        if self._config.workers.overlap:
            tensors |= prefixed("earlier", self._earlier.state_dict())
        folder.checkpoints.save(counters.iteration, tensors, info | {"counters": asdict(counters)})
        save_model(self._accepted, folder.model)
        self._replay_needed.append(counters.window_from)
        folder.prune(counters, self._config.log.keep_checkpoints, min(self._replay_needed))

    def _resume(self, checkpoint: TensorFile) -> None:
        folder, learner = self._folder, self._learner
        folder.require_same_model(checkpoint, learner.model.spec)
        folder.require_same_rules(self._game)
        self.counters = Counters(**checkpoint.info["counters"])
        path = folder.checkpoints.path(self.counters.iteration)
        load_weights(learner.model, checkpoint.group("model"), str(path))
        learner.restore(checkpoint, folder.path)
        self._accepted = learner.snapshot(checkpoint.group("accepted"))
        earlier = checkpoint.group("earlier")
        self._earlier = learner.snapshot(earlier) if earlier else self._accepted
        self.window = folder.load_window(self.counters)
        if (until := checkpoint.info.get("taught_until")) is not None:
            self._catch_up = CatchUp(load_model(folder.teacher) if until else None, until)
        save_model(self._accepted, folder.model)  # The run may have died just before writing it.

    def _rated_snapshots(self, checkpoint: TensorFile | None) -> list[Snapshot]:
        """A run of pymcts 0.1 has no ratings, so its curve starts where it resumes."""
        if checkpoint is None or "rated" not in checkpoint.info:
            return [Snapshot(self._accepted, self.counters.iteration, self.counters.seconds)]
        return [
            Snapshot.restore(self._learner.snapshot(checkpoint.group(f"rated{number}")), info)
            for number, info in enumerate(checkpoint.info["rated"])
        ]

    def _start_run(self, start: WarmStart) -> None:
        """The window of an earlier run becomes this one's replay file 0."""
        folder = self._folder
        if folder.model.exists() or folder.metrics.exists():
            raise FileError(
                f"{folder.path} holds a run without checkpoints; train into a new folder, with "
                "this one's model as init"
            )
        if (window := start.window) is not None and window.has_steps != self._config.keeps_steps:
            log.warning("not taking the samples of init, since only one of the runs reanalyses")
        elif window is not None:
            self.window = window.canonical(self._symmetries) if self._symmetries else window
            folder.save_samples(0, self.window, {})
        self._catch_up = start.catch_up
        if start.catch_up and start.catch_up.teacher:
            save_model(start.catch_up.teacher, folder.teacher)
        save_model(self._accepted, folder.untrained)
        folder.record_rules(self._game)


def _self_play_metrics(episodes: Sequence[Episode], seconds: float) -> Row:
    games = len(episodes)
    return {
        "new_games": games,
        "new_samples": sum(len(episode.values) for episode in episodes),
        "game_length": sum(len(episode.actions) for episode in episodes) / games,
        "first_seat_return": sum(float(episode.returns[0]) for episode in episodes) / games,
        "truncated": sum(episode.truncated for episode in episodes),
        "games_per_second": games / seconds,
        "simulations_per_second": sum(episode.simulations for episode in episodes) / seconds,
        "evaluations_per_second": sum(episode.evaluations for episode in episodes) / seconds,
    }


def _begin_phase(
    on_status: Callable[[Status], None], budget: Budget, iteration: int, phase: str, total: int
) -> Advance:
    """Reports that a phase has begun, and returns the function that reports its progress."""
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        used = budget.used(iteration - 1)
        on_status(Status(iteration=iteration, phase=phase, phase_done=done / total, run_done=used))

    advance(0)
    return advance


@contextmanager
def _timed(row: Row, name: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    row[name] = time.perf_counter() - began
