"""`pymcts bench`: the best batch size and threads for a game and a net, on this machine."""

import itertools
from dataclasses import asdict
from importlib import import_module
from typing import Annotated, Any

import typer

from pymcts._support.arguments import real
from pymcts._support.terminal import console, progress
from pymcts._support.text import printable
from pymcts.arena import Player, make_player
from pymcts.arena.models import read_runtime
from pymcts.arena.parser import model_source
from pymcts.arena.players import game_for
from pymcts.cli.shared import AsJson, GameName, Seed, print_json, table
from pymcts.cli.timing import Speed, Stopwatch, Use, best
from pymcts.games import Game, make_game
from pymcts.games.registry import describe_game
from pymcts.search import Rollout, SearchConfig
from pymcts.search.evaluators import NetworkEvaluator
from pymcts.search.learned import is_learned
from pymcts.search.settings import available_cores

_BATCH_SIZES = [1, 8, 16, 32, 64, 128, 256]
_GPU_BATCH_SIZES = [16, 64, 256, 1024, 4096]
_ROLLOUT_BATCH_SIZES = [1, 16, 64]
_USES: dict[Use, str] = {"self_play": "self-play", "one_position": "one position"}


def bench(
    name: GameName,
    spec: Annotated[
        str | None,
        typer.Argument(
            metavar="PLAYER",
            help="A model with an optional budget, as in runs/connect4:400, or uct:1000. "
            "By default, the net that `pymcts train` would start with.",
        ),
    ] = None,
    runtimes: Annotated[
        list[str] | None,
        typer.Option(
            "--runtime",
            metavar="NAME",
            help="native, torch, half, onnx or int8; by default, those that suit the net and the "
            "device. May be repeated.",
        ),
    ] = None,
    batch_sizes: Annotated[
        list[int] | None,
        typer.Option(
            "--batch-size", metavar="N", min=1, max=65_536, help="One to try. May be repeated."
        ),
    ] = None,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1024, help="The most to try; by default, every core."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, an accelerator if there is one.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="T", help="For each measurement.")] = 0.25,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the fastest batch size and threads for a game and a net."""
    real("--seconds", seconds, high=3600, exclusive=True)
    game = make_game(name)
    if spec and model_source(spec):
        import_module("torch")  # so that the player holds a module, which any runtime can run
    player = _untrained(game, device) if spec is None else make_player(spec, game)
    if player.evaluator is None:
        raise ValueError(f"the player {player.name} does not search, so there is nothing to time")
    seen = game_for(player, game)
    if isinstance(player.evaluator, Rollout):
        if runtimes or device:
            raise ValueError(f"{player.name} has no net, so it takes no --runtime or --device")
        evaluators, usual = {"rollouts": player.evaluator}, _ROLLOUT_BATCH_SIZES
    else:
        evaluators = _evaluators(player, seen, runtimes, device)
        on_gpu = any(getattr(each, "accelerated", False) for each in evaluators.values())
        usual = _GPU_BATCH_SIZES if on_gpu else _BATCH_SIZES

    most = threads or available_cores()
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    trials = list(itertools.product(evaluators, counts, sorted(set(batch_sizes or usual))))
    stopwatch, speeds = Stopwatch(seen, player.config, seconds, seed), []
    with progress("Timing", len(trials)) as bar:
        for runtime, count, batch_size in trials:
            speeds.append(stopwatch.measure(runtime, evaluators[runtime], count, batch_size))
            bar.advance(1)

    winners = {use: best(speeds, use) for use in _USES}
    if as_json:
        print_json(
            {
                "game": describe_game(game),
                "player": player.name,
                "simulations": player.config.simulations,
                "evaluations_per_second": [asdict(speed) for speed in speeds],
                "best": {use: asdict(speed) for use, speed in winners.items()},
            }
        )
    else:
        simulations = player.config.simulations
        budget = "a time limit" if simulations is None else f"{simulations:,} simulations"
        title = f"{player.name} at {describe_game(game)}, {budget}"
        _show(title, speeds, winners)


def _untrained(game: Game, device: str | None) -> Player:
    from pymcts.nn.model import Model
    from pymcts.training.resolving import default_config

    spec = default_config(game, describe_game(game), device).model_spec(game)
    return Player("the untrained net", Model(spec), SearchConfig(400))


def _evaluators(
    player: Player, game: Game, chosen: list[str] | None, device: str | None
) -> dict[str, Any]:
    from pymcts.nn.devices import choose_device
    from pymcts.nn.runtimes.choice import choose_runtime, make_evaluator
    from pymcts.nn.runtimes.onnx_file import has_onnx

    if isinstance(player.evaluator, NetworkEvaluator):
        if chosen or device:
            raise ValueError(
                f"{player.name} fixes its runtime, so it takes no --runtime or --device"
            )
        return {"as named": player.evaluator}
    place = choose_device(device)
    names: list[Any]
    if chosen:
        names = list(map(read_runtime, chosen))
    elif is_learned(player.evaluator):
        names = ["torch"]
    elif place.type != "cpu":
        names = ["torch", "half"]
    else:
        usual = choose_runtime(player.evaluator, game, place).runtime
        names = [*dict.fromkeys([usual, "torch"]), *["onnx"] * has_onnx()]
    return {name: make_evaluator(name, player.evaluator, game, place) for name in names}


def _show(title: str, speeds: list[Speed], winners: dict[Use, Speed]) -> None:
    limit = max(speed.bare_net or 0 for speed in speeds)
    grid = table("runtime", "threads", "batch", *(["bare net"] if limit else []), *_USES.values())
    for speed in speeds:
        grid.add_row(
            speed.runtime,
            str(speed.threads),
            str(speed.batch_size),
            *([f"{speed.bare_net:,.0f}"] if limit else []),
            *(f"{'* ' * (winners[use] is speed)}{getattr(speed, use):,.0f}" for use in _USES),
        )
    out = console()
    out.print(f"Evaluations a second: {printable(title)}\n", soft_wrap=True)
    out.print(grid)
    out.print()
    for use, speed in winners.items():
        settings = f"{speed.runtime}, batch_size={speed.batch_size}, threads={speed.threads}"
        share = f" ({getattr(speed, use) / limit:.0%} of the bare net's best)" if limit else ""
        out.print(f"* {_USES[use]}: {settings}{share}", soft_wrap=True)
