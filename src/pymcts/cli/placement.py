"""The players of a command, each on the device that `--device` names, or that suits its net."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.optional import can_import, is_module
from pymcts._support.text import printable
from pymcts.arena import Player, make_player
from pymcts.arena.parser import default_player, with_model
from pymcts.arena.players import game_for
from pymcts.games import Game
from pymcts.search.evaluators import EngineEvaluator

Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="cpu, cuda, cuda:1 or mps; by default, chosen by the net's size."
    ),
]

_USUAL_LEAVES = 16  # in a batch from one tree, which sends more as it grows
# For one move in each game. A match repays torch over its many moves. A single game gains less from
# an accelerator, and somebody waits for its first move, so that must take about as long as loading.
_WORTH_TORCH_IN_A_MATCH, _WORTH_TORCH_IN_ONE_GAME = 20e9, 200e9  # multiplications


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
    player = _player(spec, game, device, weights)
    if device is None and _repays_loading_torch(player, games) and can_import("torch"):
        player = _player(spec, game, device, weights)  # now as a module, which can be moved
    if not is_module(player.evaluator):
        return player  # It has no net, or has been told where to run.
    from pymcts.nn.devices import CPU, device_for, multiplications_per_row
    from pymcts.nn.runtimes.choice import make_evaluator

    seen = game_for(player, game)
    # With a clock, games are played one at a time. Otherwise the seats take turns to fill a batch.
    trees = 1 if player.config.seconds else games // game.num_players
    rows = trees if trees > 1 else player.config.leaves or _USUAL_LEAVES
    chosen = device_for(rows * multiplications_per_row(player.evaluator, seen.observation_shape))
    if chosen == CPU:
        return player
    say_chosen(player.name, chosen)
    return replace(player, evaluator=make_evaluator(None, player.evaluator, seen, chosen))


def _player(spec: str | None, game: Game, device: str | None, weights: Path | None) -> Player:
    if spec is None:
        return default_player(game, device)
    if weights is None:
        return make_player(spec, game, device=device)
    return with_model(spec, weights, game, device)


def _repays_loading_torch(player: Player, games: int) -> bool:
    """Only torch can tell whether there is an accelerator, and it takes seconds to load."""
    if player.evaluator is None or isinstance(player.evaluator, EngineEvaluator):
        return False
    from pymcts.nn.runtimes.stored import StoredNet

    if not isinstance(net := player.evaluator, StoredNet):
        return False
    simulations = player.config.simulations
    if simulations is None:
        return True
    least = _WORTH_TORCH_IN_A_MATCH if games > 1 else _WORTH_TORCH_IN_ONE_GAME
    return games * simulations * net.multiplications_per_row >= least


def say_chosen(name: str, device: object) -> None:
    print(printable(f"{name} runs on {device}; see --device"), file=sys.stderr)
