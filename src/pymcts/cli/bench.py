"""`pymcts bench`: the best batch size and threads for a game and a net, on this machine."""

import itertools
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pymcts._support.arguments import real
from pymcts._support.terminal import console, printable, progress
from pymcts.cli.shared import AsJson, GameName, Seed, print_json, table

if TYPE_CHECKING:
    from pymcts.arena import Player, Speed, Use
    from pymcts.games import Game

_BATCH_SIZES = [1, 8, 16, 32, 64, 128, 256]
_GPU_BATCH_SIZES = [16, 32, 64, 128, 256, 512, 1024]
_ROLLOUT_BATCH_SIZES = [1, 16, 64]
_USES: dict["Use", str] = {"self_play": "self-play", "one_position": "one position"}


class Runtime(StrEnum):
    torch = "torch"
    half = "half"
    onnx = "onnx"
    int8 = "int8"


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
        list[Runtime] | None,
        typer.Option(
            "--runtime",
            metavar="NAME",
            help="torch, half, onnx or int8; by default, what suits the device. May be repeated.",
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
    from pymcts.arena import Stopwatch, best, game_for, make_player
    from pymcts.games import describe_game, make_game
    from pymcts.search import Rollout, available_cores

    real("--seconds", seconds, high=3600, exclusive=True)
    game = make_game(name)
    player = _untrained(game) if spec is None else make_player(spec, game)
    if player.evaluator is None:
        raise ValueError("the random player does not search, so there is nothing to time")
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

    if as_json:
        print_json(
            {
                "game": describe_game(game),
                "player": player.name,
                "simulations": player.config.simulations,
                "evaluations_per_second": [asdict(speed) for speed in speeds],
                "best": {use: asdict(best(speeds, use)) for use in _USES},
            }
        )
    else:
        title = f"{player.name} at {describe_game(game)}, {player.config.simulations:,} simulations"
        _show(title, speeds, {use: best(speeds, use) for use in _USES})


def _untrained(game: "Game") -> "Player":
    from pymcts.arena import Player
    from pymcts.games import describe_game
    from pymcts.nn import Model, ModelSpec
    from pymcts.search import SearchConfig
    from pymcts.training.recipes import default_recipe

    name = describe_game(game)
    net = default_recipe(game, name).get("net", {})
    return Player("the untrained net", Model(ModelSpec.of(game, name, net=net)), SearchConfig(400))


def _evaluators(
    player: "Player", game: "Game", chosen: list[Runtime] | None, device: str | None
) -> dict[str, Any]:
    from pymcts.nn import choose_device, has_onnx, make_evaluator

    place = choose_device(device)
    names: list[Any] = [runtime.value for runtime in chosen or ()]
    if not names and place.type != "cpu":
        names = ["torch", "half"]
    elif not names:
        names = ["torch", "onnx"] if has_onnx() else ["torch"]
    return {name: make_evaluator(name, player.evaluator, game, place) for name in names}


def _show(title: str, speeds: list["Speed"], winners: dict["Use", "Speed"]) -> None:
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
