"""`pymcts play`: a game against the engine, or the replay of a saved one."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from pymcts.cli.shared import GameName, Moves, OptionalPlayer, Threads


def play(
    name: GameName,
    spec: OptionalPlayer = None,
    seat: Annotated[int, typer.Option(metavar="N", min=0, help="Yours; 1 moves second.")] = 0,
    moves: Moves = "",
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
) -> None:
    """Play in the terminal, with hints and undo."""
    from pymcts._support.arguments import whole
    from pymcts.arena import Playthrough, default_player, make_player
    from pymcts.cli.notation import play_moves
    from pymcts.cli.replay import show_replay
    from pymcts.cli.sitting import Sitting
    from pymcts.games import make_game

    game = make_game(name)
    if replay:
        if spec or moves or seat:
            raise ValueError("a replay takes no player, --moves or --seat")
        show_replay(game, replay, number or 1)
        return
    if number:
        raise ValueError("--number chooses a game of --replay FILE")
    whole("--seat", seat, high=game.num_players - 1)
    start = play_moves(Playthrough.start(game), moves)
    seed = secrets.randbits(63) if seed is None else seed
    opponent = default_player(game) if spec is None else make_player(spec, game)
    Sitting(start, opponent, seat, seed, threads).run()
