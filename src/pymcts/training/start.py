"""`train`: checks the request, opens or resumes the run, and hands over to the loop."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pymcts._support.arguments import real, whole
from pymcts.games import Game, check_game, describe_game, make_game
from pymcts.nn import Model, choose_device, load_model
from pymcts.runs.guard import guard
from pymcts.runs.metrics import Row
from pymcts.search import available_cores
from pymcts.training.folder import RunFolder, default_folder
from pymcts.training.learner import DivergenceError
from pymcts.training.opening import new_state, open_run
from pymcts.training.own_net import check_net, rehearse_net
from pymcts.training.resolve import ConfigSource, resolve_config
from pymcts.training.schedule import Budget
from pymcts.training.status import Status
from pymcts.training.torch_globals import torch_threads
from pymcts.training.trackers import trackers
from pymcts.training.trainer import Trainer
from pymcts.training.workers import open_workers
from pymcts.training.workers.jobs import Bench

DEFAULT_MINUTES = 10


@torch.inference_mode(False)  # which turns gradients on too, whatever the caller's mode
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

    Set `OMP_WAIT_POLICY=PASSIVE` before torch is imported, as `pymcts train` does. Otherwise
    gradient steps crawl whenever another process takes one of their cores.
    """
    _check_budget(minutes, iterations)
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
    state = new_state(bench, chosen, folder, net)
    if net is not None:
        rehearse_net(state.snapshot(), bench, chosen.workers, ray)

    with ExitStack() as cleanup:
        stop = cleanup.enter_context(guard(folder.path))
        cleanup.enter_context(torch_threads(bench.threads))
        open_run(state, chosen, start)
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


def _check_type(name: str, value: object, kind: Any, what: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {what}, not {value!r}")


def _check_budget(minutes: object, iterations: object) -> None:
    if minutes is not None and iterations is not None:
        raise ValueError("give minutes or iterations, not both")
    if minutes is not None:
        real("minutes", minutes, high=1e9, exclusive=True)
    if iterations is not None:
        whole("iterations", iterations)
