"""`pymcts analyse`: the best moves of a position."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.files import write_atomically
from pymcts._support.terminal import console
from pymcts.arena.players import make_search
from pymcts.cli.best_moves import Analysis
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import (
    AsJson,
    GameName,
    Moves,
    OptionalPlayer,
    Position,
    Seed,
    Threads,
    output_file,
    picture_file,
    print_json,
)
from pymcts.games import CHANCE, make_game
from pymcts.games.notation import list_moves, play_moves
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game


def analyse(
    name: GameName,
    spec: OptionalPlayer = None,
    moves: Moves = "",
    position: Position = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many moves to show.")] = 5,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", callback=picture_file, help="Draw the moves on the board."),
    ] = None,
    tree: Annotated[
        Path | None,
        typer.Option(metavar="FILE.dot", callback=output_file, help="Write a Graphviz tree."),
    ] = None,
    depth: Annotated[int, typer.Option(metavar="N", min=0, help="How deep --tree goes.")] = 2,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Show the best moves of a position, each with its prior, visits, value and line."""
    game = make_game(name)
    line = play_moves(Playthrough.start(game, position), moves)
    if line.mover is None:
        place = "after those moves" if moves else "in that position"
        raise ValueError(f"the game is over {place}, with returns {list(line.returns)}")
    if line.mover == CHANCE:
        raise ValueError(f"chance moves next, so add its outcome to --moves: {list_moves(line)}")
    player = placed_player(spec, game, device)
    if player.evaluator is None:
        raise ValueError(f"the player {player.name} does not search, so it has no analysis")
    mcts = make_search(player, game, threads=threads, seed=seed)
    analysis = Analysis(line, mcts, top)
    result = analysis.result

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
        console().print(analysis.display())
    if tree:
        write_atomically(tree, mcts.root.to_dot(depth).encode())
    if plot:
        from pymcts.cli.plot import plot_analysis  # which loads matplotlib

        plot_analysis(analysis, f"{describe_game(game)}, by {player.name}", plot)
