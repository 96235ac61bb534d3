"""`train`: checks what it is given, shares out the cores, and starts a `Trainer`."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pymcts._support.arguments import real, whole
from pymcts.games import (
    Environment,
    Game,
    check_game,
    describe_game,
    make_game,
    require_observe,
    value_size,
)
from pymcts.nn import (
    CPU,
    Model,
    Symmetries,
    choose_device,
    choose_runtime,
    has_bfloat16,
    load_model,
    make_evaluator,
    require_onnx,
    seeded,
    torch_threads,
    weight_ties,
)
from pymcts.runs import Budget, Row, Run
from pymcts.search import QuietPlay, SearchConfig, Uniform, available_cores, self_play
from pymcts.training.config import TrainConfig
from pymcts.training.folder import TrainingFolder, default_folder
from pymcts.training.learner import DivergenceError, Learner
from pymcts.training.own_loss import Loss
from pymcts.training.own_net import check_net, try_loss, try_net
from pymcts.training.replay import pack_episodes, window_capacity
from pymcts.training.resolving import resolve_config
from pymcts.training.trainer import Status, Trainer
from pymcts.training.unrolling import UnrollingLearner, calibrate_support
from pymcts.training.value_units import calibrate
from pymcts.training.warm_start import WarmStart, load_origin, warm_start
from pymcts.training.workers import (
    open_workers,
    plays_beside_learner,
    process_count,
)
from pymcts.training.workers.jobs import WorkerSetup
from pymcts.training.workers.remote import pack

log = logging.getLogger("pymcts")

DEFAULT_MINUTES = 10


@torch.inference_mode(False)  # which turns gradients on too, whatever the caller's mode
def train(
    game: Game | str | Any,
    out: str | os.PathLike[str] | None = None,
    *,
    net: nn.Module | None = None,
    loss: Loss | None = None,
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

    `game` may also be a Gymnasium or PettingZoo environment.
    It goes on for `minutes` (10 by default), or until the run has `iterations` in all. `config`
    is a TOML file or a recipe's name, and `settings` such as `{"net.blocks": 4}` override it.
    `net` is a module of the user's own, trained in place. `loss(outputs, batch)` replaces the usual
    loss with named terms, which are summed and logged. Returns the newest accepted model.

    Set `OMP_WAIT_POLICY=PASSIVE` before torch is imported, as `pymcts train` does. Otherwise
    gradient steps crawl whenever another process takes one of their cores.
    """
    # Nothing is written until the run opens, so that a mistake leaves nothing behind.
    minutes = _checked_minutes(minutes, iterations)
    _check_type("net", net, nn.Module, "an nn.Module")
    if net is not None:
        check_net(net)
    _check_type("loss", loss, Callable, "a function of the outputs and the batch")
    _check_type("settings", settings, Mapping, "a dict such as {'net.blocks': 4}")
    _check_type("ray", ray, str, "an address such as 'host:6379'")
    _check_type("on_iteration", on_iteration, Callable, "a function")
    _check_type("on_status", on_status, Callable, "a function")
    game = game if isinstance(game, Game) else make_game(game)
    require_observe(game)
    if not isinstance(game, Environment):  # Its adapter has tried it.
        check_game(game, games=10, seconds=2)

    name = describe_game(game)
    folder = TrainingFolder(default_folder(name) if out is None else Path(out))
    given = {"seed": seed, "init": None if init is None else os.fspath(init)}
    changes = [settings or {}, {key: value for key, value in given.items() if value is not None}]
    resolve = partial(resolve_config, game, name, folder, config, *changes, on_cluster=bool(ray))
    chosen, origin = resolve(), None
    if chosen.init is not None and not folder.checkpoints.iterations():
        origin = load_origin(chosen.init, net, game)
        chosen = resolve(init=origin.settings_for(net))

    threads = chosen.threads or available_cores()
    imagines = chosen.algorithm == "muzero"
    if imagines and isinstance(game, Environment):
        game = game.without_copies()
    setup = WorkerSetup(game, threads, str(choose_device(chosen.device)), chosen.runtime, imagines)
    home = next((weight.device for weight in net.parameters()), CPU) if net is not None else CPU
    learner = new_learner(setup, chosen, net, loss)
    if net is not None:
        if ray is not None or (process_count(setup, chosen.workers) > 1 and not setup.accelerated):
            pack(learner.snapshot(), "net")  # Refuses a net that cannot be sent to the workers.
        try_net(learner.snapshot(), replace(setup))  # A copy, so that its evaluator is not kept.
    if loss is not None:
        try_loss(loss, learner.snapshot(), setup)
    start = WarmStart() if origin is None else warm_start(origin, learner, game)

    # The native runtime takes whatever cores are idle, since its results never depend on them.
    # torch's do, so beside self-play it gets a fixed half.
    is_shared = plays_beside_learner(setup, chosen.workers, ray)
    learner_cores = threads // 2 if is_shared else threads
    if learner.native or setup.device != "cpu":
        learner_cores = 1
    spare = learner_cores if is_shared else 0
    with (
        Run(folder) as run,
        torch_threads(learner_cores),
        closing(open_workers(setup, chosen.workers, ray, spare)) as workers,
    ):
        learner.threads = lambda: max(threads - workers.busy_cores(), 1)
        own_setup = replace(setup, threads=1) if is_shared else setup
        trainer = Trainer(own_setup, chosen, folder, learner, workers, start)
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
        finally:
            learner.model.to(home)
        return load_model(folder.model, module=net, game=game).to(home)


def new_learner(
    setup: WorkerSetup, config: TrainConfig, net: nn.Module | None, loss: Loss | None = None
) -> Learner:
    """A learner with an untrained model, once the settings of every stage have been tried."""
    if config.runtime in ("onnx", "int8"):
        require_onnx()
    if loss is not None and config.symmetry.mode == "add":
        raise ValueError(
            "symmetry.mode = 'add' doubles the net's outputs, so it needs the usual loss"
        )
    if setup.imagines and (net is not None or loss is not None):
        raise ValueError(
            "MuZero has its own nets and loss; search a model of your own with pymcts.compat.mctx"
        )
    game = setup.game
    if config.data.reanalyse and not setup.imagines and value_size(game) > 1:
        raise ValueError("data.reanalyse needs a game for one, or a zero-sum game for two")
    spec, symmetries = config.net_spec(game, own_net=net is not None), Symmetries.of(game)
    with seeded(config.seed):
        model = Model(spec, net, symmetries)
    for tie in weight_ties(model.net, spec.net):
        tie.make_equal()
    judge = make_evaluator(config.runtime, model, game) if setup.imagines else Uniform()
    # An opening, whose samples tell whether the window can hold enough of them.
    opening = QuietPlay(max_moves=8)
    episodes = self_play(game, judge, SearchConfig(0), play=opening, threads=1, seed=0)
    samples = pack_episodes(episodes, 0, config, extras=loss is not None)
    for iteration in (0, *(stage["iteration"] for stage in config.stages)):
        stage = config.at(iteration)
        window_capacity(stage.data, samples)
        # Only the engine knows which of its settings a game cannot take, so it plays one move.
        search, rows = replace(stage.search, simulations=1), stage.self_play.batch_size
        play = QuietPlay.like(stage.play, max_moves=1)
        self_play(game, judge, search, games=1, play=play, batch_size=rows, threads=1, seed=0)
    calibrate(model, game, config.play.max_moves)
    augment = config.symmetry.mode in ("augment", "add") and symmetries.count > 1
    augmentation, device = symmetries if augment else None, torch.device(setup.device)
    if setup.imagines:
        calibrate_support(model, game, config.play.max_moves)
        return UnrollingLearner(model, config.optimizer.name, augmentation, device, config.muzero)
    if config.runtime == "native":
        make_evaluator("native", model, game)  # Refuses a net that it does not cover.
    native = config.runtime != "torch" and (
        choose_runtime(model, game, device, training=True) == "native"
    )
    is_usual = net is None and loss is None and spec.value_range is not None
    half = is_usual and setup.runtime_for(model) == "half" and has_bfloat16(device)
    return Learner(model, config.optimizer.name, augmentation, device, native, loss, half)


def _describe_runtimes(setup: WorkerSetup, learner: Learner) -> str:
    playing = setup.runtime_for(learner.model)
    learning = "native" if learner.native else "half" if learner.half else "torch"
    return f"runtime: {playing} for self-play, {learning} for learning, on {setup.device}"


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
