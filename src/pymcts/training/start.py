"""`train`: checks the request, opens or resumes the run, and hands over to the loop."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pymcts.arguments import real, whole
from pymcts.errors import FileError
from pymcts.games import check_game, make_game
from pymcts.games.game import Game
from pymcts.games.registry import describe_game
from pymcts.nn.evaluator_runtimes import choose_device
from pymcts.nn.model import Model
from pymcts.nn.model_file import load_model, save_model
from pymcts.nn.symmetry import Symmetries
from pymcts.nn.weights import load_weights
from pymcts.search.settings import available_cores
from pymcts.training import replay
from pymcts.training.config import TrainConfig
from pymcts.training.folder import Counters, RunFolder
from pymcts.training.guard import guard
from pymcts.training.learner import DivergenceError, Learner
from pymcts.training.metrics import Row
from pymcts.training.resolve import ConfigSource, model_spec, resolve_config
from pymcts.training.schedule import Budget
from pymcts.training.state import State
from pymcts.training.trackers import trackers
from pymcts.training.trainer import Status, Trainer, seeded
from pymcts.training.workers import open_workers
from pymcts.training.workers.jobs import Bench

DEFAULT_MINUTES = 10


def train(
    game: Game | str,
    out: str | os.PathLike[str] | None = None,
    *,
    net: nn.Module | None = None,
    minutes: float | None = None,
    iterations: int | None = None,
    config: ConfigSource = None,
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
    """
    _check_request(net, minutes, iterations, settings)
    game = game if isinstance(game, Game) else make_game(game)
    check_game(game, games=10, seconds=2)
    name = describe_game(game)
    folder = RunFolder(default_folder(name) if out is None else Path(out))
    given = {"seed": seed, "init": None if init is None else os.fspath(init)}
    changes = [settings or {}, {key: value for key, value in given.items() if value is not None}]
    chosen = resolve_config(game, name, folder, config, *changes)
    start = None
    if chosen.init is not None and not folder.checkpoints.iterations():
        start = load_model(chosen.init, module=net, game=game)
        chosen = resolve_config(game, name, folder, config, *changes, init=start.spec)
    threads = chosen.threads or available_cores()
    bench = Bench(game, threads, str(choose_device(chosen.device)), chosen.runtime)
    state = _new_state(bench, chosen, folder, net)

    with ExitStack() as cleanup:
        stop = cleanup.enter_context(guard(folder.path))
        cleanup.enter_context(_torch_threads(bench.threads))
        _open_run(state, chosen, start)
        tracks = cleanup.enter_context(trackers(chosen, folder.path, state.counters.iteration + 1))
        workers = cleanup.enter_context(closing(open_workers(bench, chosen.workers, ray)))
        minutes = None if iterations is not None else minutes or DEFAULT_MINUTES
        budget = Budget(iterations, minutes, state.counters.seconds)
        trainer = Trainer(game, chosen, state, workers, budget, on_status or (lambda _: None))
        chosen.write(folder.config)
        if not folder.checkpoints.iterations():
            state.save()
        try:
            for row in trainer.run(stop):
                for track in filter(None, [*tracks, on_iteration]):
                    track(row)
        except DivergenceError:
            load_model(folder.model, module=net)  # The user's module gets the last good weights.
            raise
        state.learner.model.cpu()
        return load_model(folder.model, module=net)


def default_folder(game_name: str) -> Path:
    return Path("runs", re.sub(r"[\W_]+", "-", game_name.replace("=", "")).strip("-")[:100])


def _check_request(net: object, minutes: object, iterations: object, settings: object) -> None:
    if not isinstance(net, nn.Module | None):
        raise TypeError(f"net must be an nn.Module, not {net!r}")
    if not isinstance(settings, Mapping | None):
        raise TypeError(f"settings must be a dict such as {{'net.blocks': 4}}, not {settings!r}")
    if minutes is not None and iterations is not None:
        raise ValueError("give minutes or iterations, not both")
    if minutes is not None:
        real("minutes", minutes, high=1e9, exclusive=True)
    if iterations is not None:
        whole("iterations", iterations)


def _new_state(
    bench: Bench, config: TrainConfig, folder: RunFolder, net: nn.Module | None
) -> State:
    """Touches no file, so that a mistake in the settings leaves nothing behind."""
    spec, symmetries = model_spec(bench.game, config, net is not None), Symmetries.of(bench.game)
    for iteration in (0, *(stage["iteration"] for stage in config.stages)):
        replay.capacity(config.at(iteration).data, spec)
    with seeded(config.seed):
        model = Model(spec, net, symmetries)
    augment = config.symmetry.mode in ("augment", "add") and symmetries.count > 1
    learner = Learner(
        model, config.optimizer.name, symmetries if augment else None, torch.device(bench.device)
    )
    return State(folder, config, learner)


def _open_run(state: State, config: TrainConfig, start: Model | None) -> None:
    folder, model = state.folder, state.learner.model
    if checkpoint := folder.checkpoints.newest():
        stored = checkpoint.info["model"]
        if stored["net"] is None and model.spec.net is not None:
            raise ValueError(f"{folder.path} trains your own module: resume with train(net=...)")
        for key, value in model.spec.model_dump().items():
            if stored[key] != value:
                raise ValueError(
                    f"{folder.path} has a model with {key} = {stored[key]}, not {value}"
                )
        state.restore(checkpoint)
        return
    if folder.model.exists() or folder.metrics.exists():
        raise FileError(
            f"{folder.path} holds a run without checkpoints; train into a new folder, with this "
            "one's model as init"
        )
    if start is not None:
        load_weights(model, start.state_dict(), str(config.init))
        state.accepted = state.earlier = state.snapshot()
        _inherit_window(state, RunFolder(Path(str(config.init))))
    save_model(state.accepted, folder.untrained)


def _inherit_window(state: State, other: RunFolder) -> None:
    """Another run's window becomes replay file 0, its iterations counting up to 0."""
    checkpoint = other.checkpoints.newest() if other.path.is_dir() else None
    if checkpoint is None:
        return
    counters = Counters.from_info(checkpoint.info)
    if (window := other.load_window(counters)) is not None:
        model = state.accepted
        if model.canonical and model.symmetries:
            window = window.canonical(model.symmetries)
        state.window = window._replace(iterations=window.iterations - counters.iteration)
        state.folder.save_samples(0, state.window, {})


@contextmanager
def _torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
