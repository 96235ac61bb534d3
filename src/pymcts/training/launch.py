"""`train`: checks what it is given, shares out the cores, and starts a `Trainer`."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pymcts._support.arguments import real, whole
from pymcts.errors import FileError
from pymcts.games import Game, make_game
from pymcts.games.checker import check_rules
from pymcts.games.environment import (
    Environment,
    require_searchable,
    why_unsearchable,
    with_channels,
)
from pymcts.games.game import require_observe, value_size
from pymcts.games.hidden import refuse_hidden
from pymcts.games.registry import describe_game
from pymcts.nn import load_model
from pymcts.nn.devices import CPU, choose_device, has_bfloat16, seeded
from pymcts.nn.model import Model
from pymcts.nn.networks import weight_ties
from pymcts.nn.runtimes import choose_runtime, make_evaluator
from pymcts.nn.runtimes.onnx import require_onnx
from pymcts.nn.runtimes.threads import torch_threads
from pymcts.nn.symmetry import Symmetries
from pymcts.runs.metrics import Row
from pymcts.runs.report import why_not_learned
from pymcts.runs.run import Budget, Run
from pymcts.search import PlayConfig, SearchConfig
from pymcts.search.settings import available_cores
from pymcts.training.algorithms import ALGORITHMS
from pymcts.training.algorithms.base import Algorithm
from pymcts.training.config import TrainConfig
from pymcts.training.folder import TrainingFolder, default_folder
from pymcts.training.lanes import open_lanes, process_count
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.lanes.remote import pack
from pymcts.training.learner import DivergenceError, Learner, Passes
from pymcts.training.own_loss import Loss
from pymcts.training.own_net import check_net, try_loss, try_net
from pymcts.training.resolving import resolve_config
from pymcts.training.samples import PackedSamples
from pymcts.training.state import RunState
from pymcts.training.trainer import Status, Trainer
from pymcts.training.warm_start import WarmStart, load_origin, warm_start
from pymcts.training.window import Window, most_samples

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

    `game` may also be a Gymnasium or PettingZoo environment, or a function that makes one.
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
        check_rules(game, games=10, seconds=2)
    if net is not None or loss is not None or value_size(game) > 1:  # MuZero takes none of these.
        require_searchable(game)

    name = describe_game(game)
    folder = TrainingFolder(default_folder(name) if out is None else Path(out))
    given = {"seed": seed, "init": None if init is None else os.fspath(init)}
    changes = [settings or {}, {key: value for key, value in given.items() if value is not None}]
    known, checkpoint = folder.checkpoints.iterations(), folder.checkpoints.newest()
    spent = checkpoint.info["counters"]["seconds"] if checkpoint else 0
    sizing: dict[str, Any] = {"minutes": minutes and minutes + spent / 60, "on_cluster": bool(ray)}
    if checkpoint:
        game = with_channels(game, checkpoint.info["model"].get("channels_last"))
    chosen, origin = resolve_config(game, name, folder, config, *changes, **sizing), None
    if chosen.init is not None and checkpoint is None:
        origin = load_origin(chosen.init, net, game)
        game = with_channels(game, origin.spec.channels_last)
        sizing["init"] = origin.settings_for(net)
        chosen = resolve_config(game, name, folder, config, *changes, **sizing)

    algorithm = ALGORITHMS[chosen.algorithm](chosen, net, loss)
    if not algorithm.has_latent_states:  # It searches the game's own states.
        require_searchable(game)
        refuse_hidden(game)
    elif (why := why_unsearchable(game)) and not checkpoint and "algorithm" not in (settings or {}):
        log.warning("training with MuZero, since %s", why)
    game, threads = algorithm.as_played(game), chosen.threads or available_cores()
    machine = Lane(game, threads, str(choose_device(chosen.device)), chosen.runtime)
    home = next((weight.device for weight in net.parameters()), CPU) if net is not None else CPU
    learner, opening = new_learner(machine, algorithm)
    if net is not None:
        processes = process_count(machine, chosen.workers, algorithm.has_latent_states)
        if ray is not None or (processes > 1 and not machine.accelerated):
            pack(learner.snapshot(CPU), "net")  # Refuses a net that cannot be sent to the lanes.
        try_net(learner.snapshot(CPU), replace(machine))
    if loss is not None:
        try_loss(loss, learner.snapshot(CPU), opening, learner.device)
    start = WarmStart()
    if origin is not None:
        start = warm_start(origin, learner.model, game, algorithm.targets(chosen))
    if origin is not None and not start.rehearses:
        algorithm.inherit_units(learner.model, origin.spec, game)
    elif checkpoint is None:
        algorithm.calibrate(learner.model, game)
    nets_device = learner.device if machine.accelerated and ray is None else CPU
    state = RunState(chosen, folder, learner, opening, nets_device)

    with (
        Run(folder) as run,
        closing(open_lanes(machine, chosen.workers, algorithm.has_latent_states, ray)) as lanes,
    ):
        if folder.checkpoints.iterations() != known:
            raise FileError(f"another trainer has just used {folder.path}; run this one again")
        # The native runtime takes whatever cores are idle, since its results never depend on them.
        # torch's do, so beside self-play it gets a fixed half.
        is_shared = chosen.workers.overlap and ray is None and not lanes.takes_turns
        learner.threads = lambda: max(threads - lanes.busy_cores(), 1)
        uses_cores = learner.passes != "native" and learner.device == CPU
        with torch_threads((threads // 2 if is_shared else threads) if uses_cores else 1):
            state.resume(game, checkpoint) if checkpoint else state.begin(game, start)
            own_lane = replace(machine, threads=1 if is_shared else threads)
            on_status = on_status or (lambda _: None)
            trainer = Trainer(chosen, folder, state, lanes, own_lane, on_status)
            lanes.prepare(state.players[-1], chosen.search, chosen.self_play.batch_size)
            done, logs = state.counters.iteration, chosen.log
            run.begin(chosen, done, tensorboard=logs.tensorboard, wandb=logs.wandb)
            trainer.start(run, Budget(iterations, minutes, spent))
            graph = _try_graph(learner, opening, chosen)  # while the first games are being played
            playing = machine.runtime_for(learner.model)
            line = "runtime: %s for self-play, %s for learning%s, on %s"
            log.info(line, playing, learner.passes, graph, machine.device)
            try:
                trainer.loop(on_iteration or (lambda _: None))
            except DivergenceError:
                # The user's module gets the last good weights.
                load_model(folder.model, module=net)
                raise
            finally:
                learner.drop_graph()
                learner.model.to(home)
        if iterations != 0 and (reason := why_not_learned(folder.rows())):
            log.warning("%s %s", folder.path, reason)
        return load_model(folder.model, module=net, game=game).to(home)


def new_learner(machine: Lane, algorithm: Algorithm) -> tuple[Learner, PackedSamples]:
    """A learner with an untrained model, and the samples of a few openings.

    The settings of every stage are tried first.
    """
    game, config, device = machine.game, algorithm.config, torch.device(machine.device)
    if config.runtime in ("onnx", "int8"):
        require_onnx()
    symmetries = Symmetries.of(game)
    with seeded(config.seed):
        model = Model(algorithm.model_spec(game), algorithm.own_net, symmetries)
    for tie in weight_ties(model.net, model.spec.net):
        tie.make_equal()
    opening = _try_stages(game, algorithm, algorithm.cheapest_evaluator(model, game))
    if config.runtime == "native":
        make_evaluator("native", model, game)  # Refuses a net that it does not cover.

    passes: Passes = "torch"
    if config.runtime != "torch" and choose_runtime(model, game, device, training=True) == "native":
        passes = "native"
    elif machine.runtime_for(model) == "half" and has_bfloat16(device):
        is_usual = model.spec.net and model.spec.value_range and not algorithm.own_loss
        passes = "half" if is_usual else "torch"
    augments = config.symmetry.mode in ("augment", "add") and symmetries.count > 1
    augmentation = symmetries if augments else None
    return Learner(model, algorithm, config.optimizer.name, augmentation, device, passes), opening


def _try_stages(game: Game, algorithm: Algorithm, evaluator: Any) -> PackedSamples:
    """Only the engine knows which settings a game cannot take, so it plays a move under each."""
    config, lane = algorithm.config, Lane(game, 1, "cpu")
    targets, play = algorithm.targets(config), PlayConfig(max_moves=8)
    job = SelfPlayJob(range(4), 0, SearchConfig(0), play, targets=targets)
    opening = job.run(lane, [evaluator], lambda _: None).samples
    for stage in map(config.at, (0, *(stage["iteration"] for stage in config.stages))):
        if algorithm.targets(stage).steps != targets.steps:
            raise ValueError("a stage cannot turn data.reanalyse on or off")
        most_samples(stage.data, opening)
        search, play = replace(stage.search, simulations=1), replace(stage.play, max_moves=1)
        job = SelfPlayJob(range(1), 0, search, play, stage.self_play.batch_size)
        job.run(lane, [evaluator], lambda _: None)
    return opening


def _try_graph(learner: Learner, opening: PackedSamples, config: TrainConfig) -> str:
    """Decides whether the steps are a graph. Returns what the run's first line says of that."""
    if not (learner.uses_graphs and config.optimizer.graph and opening.size):
        return ""
    window = Window(opening, learner.device)
    window.add(opening, opening.size)
    failure = learner.try_graph(window, config.optimizer)
    return f" (without a graph: {failure})" if failure else " (a step is one graph)"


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
