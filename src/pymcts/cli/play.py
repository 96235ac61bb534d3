"""`pymcts play`: a game against the engine, or the replay of a saved one."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from pymcts.cli.options import PLAYER_HELP, GameName, Moves, Threads


def play(
    name: GameName,
    spec: Annotated[str | None, typer.Argument(metavar="PLAYER", help=PLAYER_HELP)] = None,
    seat: Annotated[int, typer.Option(metavar="N", min=0, help="Yours; 1 moves second.")] = 0,
    moves: Moves = "",
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Step through a game of arena --save.")
    ] = None,
    number: Annotated[int, typer.Option(metavar="N", min=1, help="Which game to replay.")] = 1,
    seed: Annotated[
        int | None, typer.Option(metavar="S", min=0, help="Fixes the opponent's luck and the dice.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Play in the terminal, with hints and undo."""
    from pymcts.arena.playthrough import Playthrough
    from pymcts.arguments import whole
    from pymcts.cli.analysis import choose_player
    from pymcts.cli.notation import play_moves
    from pymcts.cli.replay import show_replay
    from pymcts.cli.sitting import Sitting
    from pymcts.games import make_game

    game = make_game(name)
    if replay:
        if spec or moves:
            raise ValueError("a replay takes no player and no --moves")
        show_replay(game, replay, number)
        return
    whole("--seat", seat, high=game.num_players - 1)
    start = play_moves(Playthrough.start(game), moves)
    seed = secrets.randbits(63) if seed is None else seed
    Sitting(start, choose_player(spec, game), seat, seed, threads).run()
