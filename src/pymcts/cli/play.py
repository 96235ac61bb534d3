"""`pymcts play`: a game against the engine, or the replay of a saved one."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.arguments import whole
from pymcts.arena.players import closing_programs
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.replay import show_replay
from pymcts.cli.shared import GameName, Moves, OptionalPlayer, Position, Threads
from pymcts.cli.terminal_game import TerminalGame
from pymcts.games import make_game
from pymcts.games.notation import play_moves
from pymcts.games.playthrough import Playthrough


def play(
    name: GameName,
    spec: OptionalPlayer = None,
    seat: Annotated[int, typer.Option(metavar="N", min=0, help="Yours; 1 moves second.")] = 0,
    moves: Moves = "",
    position: Position = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Step through a game of arena --save.")
    ] = None,
    number: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Which game to replay; by default, the first."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", min=0, help="Fixes the opponent's luck and the dice.")
    ] = None,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Play in the terminal, with hints and undo."""
    game = make_game(name)
    if replay:
        if spec or moves or position or seat:
            raise ValueError("a replay takes no player, --position, --moves or --seat")
        show_replay(game, replay, number or 1)
        return
    if number:
        raise ValueError("--number chooses a game of --replay FILE")
    whole("--seat", seat, high=game.num_players - 1)
    start = play_moves(Playthrough.start(game, position), moves)
    seed = secrets.randbits(63) if seed is None else seed
    opponent = placed_player(spec, game, device)
    with closing_programs(opponent):
        TerminalGame(start, opponent, seat, seed, threads).run()
