"""The players of a command, each on the device that `--device` names, or that suits its net."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.optional import is_module
from pymcts._support.text import printable
from pymcts.arena import Player, make_player
from pymcts.arena.parser import default_player, with_model
from pymcts.arena.players import game_for
from pymcts.games import Game

Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="cpu, cuda, cuda:1 or mps; by default, chosen by the net's size."
    ),
]

_USUAL_LEAVES = 16  # in a batch from one tree, which sends more as it grows


def placed_player(
    spec: str | None,
    game: Game,
    device: str | None,
    games: int = 1,
    weights: Path | None = None,
) -> Player:
    """None names the game's usual player. `games` are played at once.

    `weights` is a file to take the place of the model that `spec` names.
    """
    if spec is None:
        player = default_player(game, device)
    elif weights is None:
        player = make_player(spec, game, device=device)
    else:
        player = with_model(spec, weights, game, device)
    if not is_module(player.evaluator):
        return player  # It has no net, or has been told where to run.
    from pymcts.nn.devices import CPU, device_for, multiplications_per_row
    from pymcts.nn.runtimes import make_evaluator

    seen = game_for(player, game)
    # With a clock, games are played one at a time. Otherwise the seats take turns to fill a batch.
    trees = 1 if player.config.seconds else games // game.num_players
    rows = trees if trees > 1 else player.config.leaves or _USUAL_LEAVES
    chosen = device_for(rows * multiplications_per_row(player.evaluator, seen.observation_shape))
    if chosen == CPU:
        return player
    say_chosen(player.name, chosen)
    return replace(player, evaluator=make_evaluator(None, player.evaluator, seen, chosen))


def say_chosen(name: str, device: object) -> None:
    print(printable(f"{name} runs on {device}; see --device"), file=sys.stderr)
