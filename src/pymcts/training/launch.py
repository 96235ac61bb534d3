"""`train`: checks what it is given, shares out the cores, and starts a `Trainer`."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from pymcts._support.arguments import real, whole
from pymcts._support.settings import Table, merge
from pymcts.errors import FileError
from pymcts.games import Game, make_game
from pymcts.games.checker import check_rules
from pymcts.games.environment import (
    Environment,
    require_searchable,
    why_unsearchable,
    with_bins,
    with_channels,
)
from pymcts.games.game import hides_information, require_observe, value_size
from pymcts.games.hidden import refuse_hidden
from pymcts.games.registry import describe_game
from pymcts.nn import load_model
from pymcts.nn.devices import CPU, choose_device, has_bfloat16, seeded
from pymcts.nn.model import Model
from pymcts.nn.networks import weight_ties
from pymcts.nn.runtimes.choice import choose_runtime, make_evaluator
from pymcts.nn.runtimes.onnx_file import require_onnx
from pymcts.nn.runtimes.threads import torch_threads
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.tensors import TensorFile
from pymcts.nn.symmetry import Symmetries
from pymcts.records.files import record_files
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
from pymcts.training.records import RecordedGames
from pymcts.training.resolving import resolve_config
from pymcts.training.samples import PackedSamples
from pymcts.training.state import RunState
from pymcts.training.trainer import Status, Trainer
from pymcts.training.warm_start import InitModel, WarmStart, load_init, warm_start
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
    records: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    ray: str | None = None,
    on_iteration: Callable[[Row], None] | None = None,
    on_status: Callable[[Status], None] | None = None,
) -> Model:
    """Trains by self-play into the folder `out`, resuming if it holds a run.

    `game` may also be a Gymnasium or PettingZoo environment, or a function that makes one.
    It goes on for `minutes` (10 by default), or until the run has `iterations` in all. `config`
    is a TOML file or a recipe's name, and `settings` such as `{"net.blocks": 4}` override it.
    `net` is a module of the user's own, trained in place. `loss(outputs, batch)` replaces the usual
    loss with named terms, which are summed and logged. `records` are files or folders of PGN, SGF
    or saved games, which it learns from first. Returns the newest accepted model.

    Set `OMP_WAIT_POLICY=PASSIVE` before torch is imported, as `pymcts train` does. Otherwise
    gradient steps crawl whenever another process takes one of their cores.
    """
    # Nothing is written until the run opens, so that a mistake leaves nothing behind.
    minutes = _checked_minutes(minutes, iterations)
    _check_type("net", net, nn.Module, "an nn.Module")
    _check_type("loss", loss, Callable, "a function of the outputs and the batch")
    _check_type("settings", settings, Mapping, "a dict such as {'net.blocks': 4}")
    _check_type("ray", ray, str, "an address such as 'host:6379'")
    _check_type("on_iteration", on_iteration, Callable, "a function")
    _check_type("on_status", on_status, Callable, "a function")
    if net is not None:
        check_net(net)
    game = _checked_game(game)
    folder = TrainingFolder(default_folder(describe_game(game)) if out is None else Path(out))
    given = {"seed": seed, "init": None if init is None else os.fspath(init)}
    changes = merge(settings or {}, {key: x for key, x in given.items() if x is not None})
    plan = _plan(game, folder, config, changes, net, loss, minutes, ray)
    recorded = _recorded_games(plan, records)

    home = next((weight.device for weight in net.parameters()), CPU) if net is not None else CPU
    learner, opening = new_learner(plan.machine, plan.algorithm)
    _try_own_code(plan, learner, opening)
    start = _initialise(plan, learner.model)
    with Run(folder) as run:
        if folder.checkpoints.iterations() != plan.checkpoints_seen:
            raise FileError(f"another trainer has just used {folder.path}; run this one again")
        try:
            with _open_trainer(plan, run, learner, opening, start, recorded, on_status) as trainer:
                trainer.start(run, Budget(iterations, minutes, _seconds_spent(plan.checkpoint)))
                graph = _try_graph(plan, learner, opening)  # while the first games are played
                _log_runtimes(plan.machine, learner, graph)
                trainer.loop(on_iteration or (lambda _: None))
        except DivergenceError:
            load_model(folder.model, module=net)  # The user's module gets the last good weights.
            raise
        finally:
            learner.drop_graph()
            learner.model.to(home)
        if iterations != 0 and (reason := why_not_learned(folder.rows())):
            log.warning("%s %s", folder.path, reason)
        return load_model(folder.model, module=net, game=plan.machine.game).to(home)


class _Plan(NamedTuple):
    """What is to be trained, where, and from what."""

    config: TrainConfig
    algorithm: Algorithm
    machine: Lane
    """The game with all of the threads, which the lanes and the learner share out."""
    ray: str | None
    folder: TrainingFolder
    checkpoints_seen: list[int]
    checkpoint: TensorFile | None
    """The one to resume from."""
    init: InitModel | None
    """None when a run is resumed."""


def _plan(
    game: Game,
    folder: TrainingFolder,
    source: str | os.PathLike[str] | None,
    changes: Table,
    net: nn.Module | None,
    loss: Loss | None,
    minutes: float | None,
    ray: str | None,
) -> _Plan:
    seen, checkpoint = folder.checkpoints.iterations(), folder.checkpoints.newest()
    name, in_all = describe_game(game), minutes and minutes + _seconds_spent(checkpoint) / 60

    def resolve(game: Game, init: ModelSpec | None) -> TrainConfig:
        return resolve_config(
            game, name, folder, source, changes, minutes=in_all, init=init, on_cluster=bool(ray)
        )

    # An earlier model decides how the game is observed, and `init` also brings settings.
    earlier = ModelSpec.from_tables({**checkpoint.info["model"]}) if checkpoint else None
    init = None
    if checkpoint is None and (path := resolve(game, None).init) is not None:
        init = load_init(path, net, game)
        earlier = init.spec
    if earlier is not None:
        game = with_bins(with_channels(game, earlier.channels_last), earlier.action_bins)
    config = resolve(game, init.settings_for(net) if init else None)

    kind = ALGORITHMS[config.algorithm]
    # Only MuZero can train in a game that cannot be searched. It supports neither the user's own
    # net or loss, nor a value for each seat.
    if not kind.has_latent_states or net is not None or loss is not None or value_size(game) > 1:
        require_searchable(game)
    if not kind.has_latent_states:
        refuse_hidden(game)
    elif (why := why_unsearchable(game)) and not checkpoint and "algorithm" not in changes:
        log.warning("training with MuZero, since %s", why)
    algorithm, threads = kind(config, net, loss), config.threads or available_cores()
    algorithm.moves = earlier.moves if earlier else None
    device = str(choose_device(config.device))
    machine = Lane(algorithm.as_played(game), threads, device, config.runtime)
    return _Plan(config, algorithm, machine, ray, folder, seen, checkpoint, init)


def _recorded_games(plan: _Plan, records: Any) -> RecordedGames | None:
    paths = [records] if isinstance(records, str | os.PathLike) else records
    _check_type("records", paths, Iterable, "a path or a list of paths")
    if not (files := record_files(paths, plan.machine.game)):
        return None
    if plan.algorithm.targets(plan.config).steps:
        raise ValueError("MuZero and data.reanalyse cannot learn from records")
    return RecordedGames(files, plan.machine.game, plan.folder.skipped_records)


def _seconds_spent(checkpoint: TensorFile | None) -> float:
    return float(checkpoint.info["counters"]["seconds"]) if checkpoint else 0


def _try_own_code(plan: _Plan, learner: Learner, opening: PackedSamples) -> None:
    algorithm, machine = plan.algorithm, plan.machine
    if algorithm.own_net is not None:
        processes = process_count(machine, plan.config.workers, algorithm.has_latent_states)
        if plan.ray is not None or (processes > 1 and not machine.accelerated):
            pack(learner.snapshot(CPU), "net")  # Refuses a net that cannot be sent to the lanes.
        try_net(learner.snapshot(CPU), replace(machine))
    if algorithm.own_loss is not None:
        try_loss(algorithm.own_loss, learner.snapshot(CPU), opening, learner.device)


def _initialise(plan: _Plan, model: Model) -> WarmStart:
    """Gives a new run's model the weights of `init` if it can take them, and its value units."""
    algorithm, init, game, start = plan.algorithm, plan.init, plan.machine.game, WarmStart()
    if init is not None:
        start = warm_start(init, model, game, algorithm.targets(plan.config))
    if init is not None and not start.rehearses:
        algorithm.inherit_units(model, init.spec, game)
    elif plan.checkpoint is None:
        algorithm.calibrate(model, game)
    return start


@contextmanager
def _open_trainer(
    plan: _Plan,
    run: Run,
    learner: Learner,
    opening: PackedSamples,
    start: WarmStart,
    records: RecordedGames | None,
    on_status: Callable[[Status], None] | None,
) -> Iterator[Trainer]:
    """Opens the lanes, shares out the cores, and begins or resumes the run in its folder."""
    config, machine, ray, threads = plan.config, plan.machine, plan.ray, plan.machine.threads
    nets_device = learner.device if machine.accelerated and ray is None else CPU
    state = RunState(config, plan.folder, learner, opening, nets_device)
    lanes = open_lanes(machine, config.workers, plan.algorithm.has_latent_states, ray)
    # The native runtime takes whatever cores are idle, since its results never depend on them.
    # torch's results do, so beside self-play it gets a fixed half.
    shares_cores = config.workers.overlap and ray is None and not lanes.takes_turns
    learner.threads = lambda: max(threads - lanes.busy_cores(), 1)
    for_torch = threads // 2 if shares_cores else threads
    learns_in_torch = learner.passes != "native" and learner.device == CPU
    with closing(lanes), torch_threads(for_torch if learns_in_torch else 1):
        if plan.checkpoint:
            state.resume(machine.game, plan.checkpoint)
        else:
            state.begin(machine.game, start)
        own_lane = replace(machine, threads=1 if shares_cores else threads)
        trainer = Trainer(
            config, plan.folder, state, lanes, own_lane, records, on_status or (lambda _: None)
        )
        lanes.prepare(state.accepted, config.search, config.self_play.batch_size)
        done, logs = state.counters.iteration, config.log
        run.begin(config, done, tensorboard=logs.tensorboard, wandb=logs.wandb)
        yield trainer


def _try_graph(plan: _Plan, learner: Learner, opening: PackedSamples) -> str:
    """Decides whether the steps are a graph, and returns what the run's first line says of that."""
    settings = plan.config.optimizer
    if not (learner.uses_graphs and settings.graph and opening.size):
        return ""
    window = Window(opening, learner.device)
    window.add(opening, opening.size)
    failure = learner.try_graph(window, settings)
    return f" (without a graph: {failure})" if failure else " (a step is one graph)"


def _log_runtimes(machine: Lane, learner: Learner, graph: str) -> None:
    playing, why = machine.choice_for(learner.model), ""
    if playing.obstacle:
        why = f" ({playing.obstacle})"
    elif playing.runtime == "native" and learner.passes == "torch":
        obstacle = choose_runtime(learner.model, machine.game, training=True).obstacle
        graph = f" ({obstacle})" if obstacle else graph
    line = "runtime: %s for self-play%s, %s for learning%s, on %s"
    log.info(line, playing.runtime, why, learner.passes, graph, machine.device)


def new_learner(machine: Lane, algorithm: Algorithm) -> tuple[Learner, PackedSamples]:
    """A learner with an untrained model, and the samples of a few openings.

    Those show the layout of this game's samples, and serve for trials. Settings that the game
    cannot take, in any stage, are refused here.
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
    learning = choose_runtime(model, game, device, training=True)
    if config.runtime != "torch" and learning.runtime == "native":
        passes = "native"
    elif machine.choice_for(model).runtime == "half" and has_bfloat16(device):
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


def _checked_game(given: Game | str | Any) -> Game:
    game = given if isinstance(given, Game) else make_game(given)
    require_observe(game)
    if not isinstance(game, Environment):  # An environment's adapter has tested it already.
        check_rules(game, games=100 if hides_information(game) else 10, seconds=2)
    return game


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
