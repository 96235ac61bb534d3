"""`pymcts solve`: the best sequence of moves in a game for one."""

from typing import Annotated, Any

import typer

import pymcts
from pymcts._support.terminal import console
from pymcts._support.text import printable
from pymcts.cli.board import position_text
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import AsJson, GameName, Moves, Position, Seed, Threads, print_json
from pymcts.games import make_game
from pymcts.games.environment import as_solved
from pymcts.games.notation import play_moves, spell
from pymcts.games.playthrough import Playthrough

_USUAL_SECONDS = 10


def solve(
    name: GameName,
    spec: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="Guides the search; by default, rollouts do."),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(metavar="T", help="By default 10, unless --simulations is given."),
    ] = None,
    simulations: Annotated[int | None, typer.Option(metavar="N", min=1, help="A limit.")] = None,
    moves: Moves = "",
    position: Position = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Solutions to show.")] = 3,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Find the best sequence of moves in a one-player game. Ctrl-C keeps the best so far."""
    game = as_solved(make_game(name), seed)
    line = play_moves(Playthrough.start(game, position), moves)
    evaluator = placed_player(spec, game, device).evaluator if spec else pymcts.Rollout()
    if evaluator is None:
        raise ValueError(f"the player {spec} does not search, so it cannot solve")
    notes = console(stderr=True)
    best = pymcts.solve(
        game,
        evaluator,
        simulations=simulations,
        seconds=_USUAL_SECONDS if seconds is None and simulations is None else seconds,
        state=line.state,
        runners_up=top - 1,
        seed=seed,
        threads=threads,
        on_progress=None if notes.is_terminal else lambda n, x: notes.print(f"{x:g} after {n:,}"),
    )
    found: list[dict[str, Any]] = [
        {"total": each.total, "actions": each.actions, "moves": spell(line, each.actions)}
        for each in (best, *best.runners_up)
    ]
    if as_json:
        print_json(
            {"simulations": best.simulations, "interrupted": best.interrupted, "solutions": found}
        )
    else:
        out = console()
        out.print(position_text(line.after_all(best.actions)), "", sep="\n")
        for each in found:
            out.print(printable(f"{each['total']:g}: {' '.join(each['moves'])}"), soft_wrap=True)
        out.print(f"\nThe best of {best.simulations:,} simulations")
    if best.interrupted:
        raise KeyboardInterrupt
