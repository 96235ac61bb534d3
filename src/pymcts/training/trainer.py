"""`train`, and its loop: play, store the samples, learn, evaluate, save.

`Trainer` holds everything that a run carries from one iteration to the next, and nothing else
changes it. The lock, the signals and the writing of metrics.csv are in `pymcts.runs.Run`.
"""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from pymcts._support.arguments import real, whole
from pymcts.errors import FileError
from pymcts.games import Game, check_game, describe_game, make_game
from pymcts.nn import (
    Model,
    Symmetries,
    TensorFile,
    canonical_openings,
    choose_device,
    choose_runtime,
    load_model,
    load_weights,
    make_evaluator,
    prefixed,
    require_onnx,
    save_model,
    torch_threads,
)
from pymcts.runs import Budget, Row, Run
from pymcts.search import Episode, QuietPlay, Uniform, available_cores, self_play, warn_if_cut_off
from pymcts.training.config import TrainConfig, resolve_config
from pymcts.training.evaluation import Evaluation, Progress
from pymcts.training.folder import Counters, TrainingFolder, default_folder
from pymcts.training.learner import DivergenceError, Learner, seeded
from pymcts.training.own_net import check_net, try_net
from pymcts.training.replay import Samples, slide_window, window_capacity
from pymcts.training.value_units import calibrate
from pymcts.training.workers import (
    Pending,
    Workers,
    open_workers,
    plays_beside_learner,
    process_count,
)
from pymcts.training.workers.jobs import Advance, SelfPlayJob, WorkerSetup
from pymcts.training.workers.remote import pack

log = logging.getLogger("pymcts")

DEFAULT_MINUTES = 10


@dataclass(frozen=True, kw_only=True)
class Status:
    """What the trainer is doing now."""

    iteration: int
    phase: str
    """For display, such as "self-play", "training" or "reference match"."""
    phase_done: float
    """From 0 to 1, as is `run_done`."""
    run_done: float


@torch.inference_mode(False)  # which turns gradients on too, whatever the caller's mode
def train(
    game: Game | str,
    out: str | os.PathLike[str] | None = None,
    *,
    net: nn.Module | None = None,
    minutes: float | None = None,
    iterations: int | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    init: str | os.PathLike[str] | None = None,
    ray: str | None = None,
    on_iteration: Callable[[Row], None] | None = None,
    on_status: Callable[[Status], None] | None = None,
) -> Model:
    """Trains by self-play into the folder `out`, resuming if it holds a run.

    It goes on for `minutes` (10 by default), or until the run has `iterations` in all. `config`
    is a TOML file or a recipe's name, and `settings` such as `{"net.blocks": 4}` override it.
    `net` is a module of the user's own, trained in place. Returns the newest accepted model.

    Set `OMP_WAIT_POLICY=PASSIVE` before torch is imported, as `pymcts train` does. Otherwise
    gradient steps crawl whenever another process takes one of their cores.
    """
    # Nothing is written until the run opens, so that a mistake leaves nothing behind.
    minutes = _checked_minutes(minutes, iterations)
    _check_type("net", net, nn.Module, "an nn.Module")
    if net is not None:
        check_net(net)
    _check_type("settings", settings, Mapping, "a dict such as {'net.blocks': 4}")
    _check_type("ray", ray, str, "an address such as 'host:6379'")
    _check_type("on_iteration", on_iteration, Callable, "a function")
    _check_type("on_status", on_status, Callable, "a function")
    game = game if isinstance(game, Game) else make_game(game)
    check_game(game, games=10, seconds=2)

    name = describe_game(game)
    folder = TrainingFolder(default_folder(name) if out is None else Path(out))
    given = {"seed": seed, "init": None if init is None else os.fspath(init)}
    changes = [settings or {}, {key: value for key, value in given.items() if value is not None}]
    chosen, initial = resolve_config(game, name, folder, config, *changes), None
    if chosen.init is not None and not folder.checkpoints.iterations():
        initial = load_model(chosen.init, module=net, game=game)
        chosen = resolve_config(game, name, folder, config, *changes, init=initial.spec)

    threads = chosen.threads or available_cores()
    setup = WorkerSetup(game, threads, str(choose_device(chosen.device)), chosen.runtime)
    learner = new_learner(setup, chosen, net)
    if net is not None:
        if ray is not None or process_count(setup, chosen.workers) > 1:
            pack(learner.snapshot(), "net")  # Refuses a net that cannot be sent to the workers.
        try_net(learner.snapshot(), setup)

    # The native runtime takes whatever cores are idle, since its results never depend on them.
    # torch's do, so beside self-play it gets a fixed half.
    is_shared = plays_beside_learner(setup, chosen.workers, ray)
    learner_cores = 1 if learner.native else threads // 2 if is_shared else threads
    with (
        Run(folder) as run,
        torch_threads(learner_cores),
        closing(open_workers(setup, chosen.workers, ray, learner_cores * is_shared)) as workers,
    ):
        learner.threads = lambda: max(threads - workers.busy_cores(), 1)
        trainer = Trainer(game, chosen, folder, learner, workers, initial)
        log.info("%s", _describe_runtimes(setup, learner))
        done, logs = trainer.counters, chosen.log
        run.begin(chosen, done.iteration, tensorboard=logs.tensorboard, wandb=logs.wandb)
        budget = Budget(iterations, minutes, done.seconds)
        try:
            for row in trainer.loop(run, budget, on_status or (lambda _: None)):
                if on_iteration:
                    on_iteration(row)
        except DivergenceError:
            load_model(folder.model, module=net)  # The user's module gets the last good weights.
            raise
        learner.model.cpu()
        return load_model(folder.model, module=net)


class Trainer:
    def __init__(
        self,
        game: Game,
        config: TrainConfig,
        folder: TrainingFolder,
        learner: Learner,
        workers: Workers,
        initial: Model | None = None,
    ) -> None:
        """Resumes from the folder's newest checkpoint, or else starts a run from `initial`."""
        self._game, self._config, self._folder = game, config, folder
        self._learner, self._workers = learner, workers
        self._symmetries = Symmetries.of(game) if config.symmetry.mode == "replace" else None
        self._openings = canonical_openings(game) if config.symmetry.canonical_openings else None

        # These and the learner are the state of the run, which a checkpoint restores.
        self.counters = Counters()
        self.window: Samples | None = None
        self._accepted = learner.snapshot()  # The net that plays.
        self._earlier = self._accepted  # That of an iteration ago, which plays overlapped games.
        if checkpoint := folder.checkpoints.newest():
            self._resume(checkpoint)
        else:
            self._start_run(initial)

        self._evaluation = Evaluation(game, config, folder, workers)
        self._next_games: Pending | None = None  # With overlap, the next iteration's self-play.
        self._playing_since = time.perf_counter()  # When the workers became free for self-play.
        # The first replay file that each kept checkpoint needs; 0 for those of an earlier start.
        keep = config.log.keep_checkpoints
        self._replay_needed = deque([0] * keep, maxlen=keep)

    def loop(self, run: Run, budget: Budget, on_status: Callable[[Status], None]) -> Iterator[Row]:
        """Yields each iteration's metrics once they and its checkpoint are saved."""
        if not self._folder.checkpoints.iterations():
            self.save_checkpoint()
        iterate, expected_seconds = partial(self._iterate, budget, on_status), None
        while not run.should_stop() and budget.allows(
            self.counters.iteration + 1, expected_seconds
        ):
            began = budget.seconds
            if row := run.step(iterate, self.save_checkpoint):
                expected_seconds = budget.seconds - began - row["evaluation_seconds"]
                yield row

    def _iterate(self, budget: Budget, on_status: Callable[[Status], None]) -> Row:
        """One iteration. Returns its row of metrics.csv."""
        counters = self.counters
        used = budget.used(counters.iteration)
        counters.iteration = iteration = counters.iteration + 1
        config = self._config.at(iteration)
        seed = int(np.random.SeedSequence([config.seed, iteration]).generate_state(1)[0])
        progress = partial(_begin_phase, on_status, budget, iteration)

        fresh, row = self._self_play(config, progress, is_last=iteration == budget.iterations)

        with _timed(row, "training_seconds"):
            capacity = window_capacity(config.data, self._accepted.spec)
            self.window = window = slide_window(
                self.window, fresh, iteration, config.data, capacity
            )
            row["window"] = window.size
            if window.size >= config.data.warm_up:
                if config.data.merge:
                    window = window.merged(config.data.merge)
                with seeded(seed):
                    advance = progress("training", 1)
                    row |= self._learner.learn(window, fresh, config.optimizer, used, advance)
                row["trained_on"] = window.size

        with _timed(row, "evaluation_seconds"):
            row |= self._evaluate(self._learner.snapshot(), seed, progress)

        counters.seconds = budget.seconds
        return {"iteration": iteration, "seconds": counters.seconds, "games": counters.games} | row

    def _self_play(
        self, config: TrainConfig, progress: Progress, is_last: bool
    ) -> tuple[Samples, Row]:
        """Plays this iteration's games and stores their samples, unless an earlier start did.

        With `workers.overlap`, this also starts the next iteration's games, on the present weights.
        """
        iteration, folder, overlap = self.counters.iteration, self._folder, config.workers.overlap
        stored = None
        if folder.replay.path(iteration).exists():
            stored = folder.load_samples(iteration, "playing its games again")
        pending, self._next_games = self._next_games, None
        if not (stored or pending):
            self._playing_since = time.perf_counter()
            pending = self._start_games(config, self._earlier if overlap else self._accepted)
        self.counters.games += int(stored[1]["new_games"]) if stored else config.self_play.games
        if overlap and not is_last and not folder.replay.path(iteration + 1).exists():
            self._next_games = self._start_games(self._config.at(iteration + 1), self._accepted)
        if stored:
            return stored

        assert pending is not None
        advance, began = progress("self-play", config.self_play.games), time.perf_counter()
        episodes = [episode for part in pending(advance) for episode in part]
        warn_if_cut_off(episodes)
        samples = Samples.of(episodes, iteration, config.data.search_value_weight)
        if self._symmetries:
            samples = samples.canonical(self._symmetries)
        ended = time.perf_counter()
        row = _self_play_metrics(episodes, ended - self._playing_since)
        row["self_play_seconds"], self._playing_since = ended - began, ended
        folder.save_samples(iteration, samples, row)
        return samples, row

    def _start_games(self, config: TrainConfig, model: Model) -> Pending:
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
        return scores.metrics | {"accepted": counters.accepted}

    def save_checkpoint(self) -> None:
        """Writes the checkpoint and the run's model, and deletes the files that are now too old."""
        counters, folder = self.counters, self._folder
        if self.window is not None and self.window.size:
            counters.window_from = max(int(self.window.iterations[0]), 0)
            counters.window_size = self.window.size
        tensors, info = self._learner.state()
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
        save_model(self._accepted, folder.model)  # The run may have died just before writing it.

    def _start_run(self, initial: Model | None) -> None:
        """If `initial` came from a run, that run's window becomes this one's replay file 0."""
        folder, config = self._folder, self._config
        if folder.model.exists() or folder.metrics.exists():
            raise FileError(
                f"{folder.path} holds a run without checkpoints; train into a new folder, with "
                "this one's model as init"
            )
        if initial is not None:
            load_weights(self._learner.model, initial.state_dict(), str(config.init))
            self._accepted = self._earlier = self._learner.snapshot()
            source = TrainingFolder(Path(str(config.init)))
            if (window := source.window_for_new_run(self._game, config.game)) is not None:
                self.window = window.canonical(self._symmetries) if self._symmetries else window
                folder.save_samples(0, self.window, {})
        save_model(self._accepted, folder.untrained)
        folder.record_rules(self._game)


def new_learner(setup: WorkerSetup, config: TrainConfig, net: nn.Module | None) -> Learner:
    """A learner with an untrained model, once the settings of every stage have been tried."""
    if config.runtime in ("onnx", "int8"):
        require_onnx()
    game = setup.game
    spec, symmetries = config.net_spec(game, own_net=net is not None), Symmetries.of(game)
    for iteration in (0, *(stage["iteration"] for stage in config.stages)):
        stage = config.at(iteration)
        window_capacity(stage.data, spec)
        # Only the engine knows which of its settings a game cannot take, so it plays one move.
        search, rows = replace(stage.search, simulations=1), stage.self_play.batch_size
        play = QuietPlay.like(stage.play, max_moves=1)
        self_play(game, Uniform(), search, games=1, play=play, batch_size=rows, threads=1, seed=0)
    with seeded(config.seed):
        model = Model(spec, net, symmetries)
    calibrate(model, game, config.play.max_moves)
    augment = config.symmetry.mode in ("augment", "add") and symmetries.count > 1
    device = torch.device(setup.device)
    if config.runtime == "native":
        make_evaluator("native", model, game)  # Refuses a net that it does not cover.
    native = config.runtime != "torch" and (
        choose_runtime(model, game, device, training=True) == "native"
    )
    return Learner(model, config.optimizer.name, symmetries if augment else None, device, native)


def _describe_runtimes(setup: WorkerSetup, learner: Learner) -> str:
    playing = setup.runtime or choose_runtime(learner.model, setup.game, setup.device)
    learning = "native" if learner.native else "torch"
    return f"runtime: {playing} for self-play, {learning} for learning, on {setup.device}"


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


def _checked_minutes(minutes: float | None, iterations: int | None) -> float | None:
    """The time limit, which a run to a number of iterations does not have."""
    if iterations is None:
        limit = DEFAULT_MINUTES if minutes is None else minutes
        return real("minutes", limit, high=1e9, exclusive=True)
    if minutes is not None:
        raise ValueError("give minutes or iterations, not both")
    whole("iterations", iterations)
    return None


def _check_type(name: str, value: object, kind: Any, what: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {what}, not {value!r}")
