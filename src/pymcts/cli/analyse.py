"""`pymcts analyse`: the best moves of a position."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.terminal import console
from pymcts.cli.shared import (
    AsJson,
    GameName,
    Moves,
    OptionalPlayer,
    Seed,
    Threads,
    picture_file,
    print_json,
)


def analyse(
    name: GameName,
    spec: OptionalPlayer = None,
    moves: Moves = "",
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many moves to show.")] = 5,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=picture_file, help="Draw the moves on the board."),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Show the best moves of a position, with visits, values and the main line."""
    from pymcts.arena import Playthrough, default_player, game_for, make_player
    from pymcts.cli.analysis import Analysis
    from pymcts.cli.board import Board
    from pymcts.cli.notation import list_moves, play_moves
    from pymcts.games import CHANCE, describe_game, make_game
    from pymcts.search import MCTS

    game = make_game(name)
    line = play_moves(Playthrough.start(game), moves)
    if line.mover is None:
        raise ValueError(f"the game is over after those moves, with returns {list(line.returns)}")
    if line.mover == CHANCE:
        raise ValueError(f"chance moves next, so add its outcome to --moves: {list_moves(line)}")
    player = default_player(game) if spec is None else make_player(spec, game)
    if player.evaluator is None:
        raise ValueError("the random player does not search, so it has no analysis")
    mcts = MCTS(game_for(player, game), player.evaluator, player.config, threads=threads, seed=seed)
    result = mcts.search(line.state)
    analysis, board = Analysis(line, result, top), Board(game)

    if as_json:
        print_json(
            {
                "player": player.name,
                "seat": line.mover,
                "value": result.value,
                "proven": result.proven,
                "simulations": result.stats.simulations,
                "moves": list(map(asdict, analysis.candidates)),
                "main_line": analysis.main_line,
            }
        )
    else:
        console().print(analysis.display(board))
    if plot:
        from pymcts.cli.analysis_plot import plot_analysis

        plot_analysis(analysis, board, f"{describe_game(game)}, by {player.name}", plot)
