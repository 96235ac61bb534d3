"""`pymcts regret`: near-equilibrium strategies of a small game."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pymcts import regret as api
from pymcts._support.terminal import console
from pymcts._support.text import printable
from pymcts.cli.shared import AsJson, Seed, picture_file, print_json, table

_LEARNERS = {
    "cfr+": api.CFRPlus,
    "cfr": api.CFR,
    "rm+": api.RegretMatchingPlus,
    "rm": api.RegretMatching,
}
_LOGGED_NUMBERS = 200_000
_SHOWN_INFOSTATES = 12


def regret(
    name: Annotated[
        str,
        typer.Argument(
            metavar="GAME",
            help="rps, asymmetric-rps, prisoners-dilemma, bar-crowding, kuhn, "
            "openspiel:leduc_poker, or a JSON file with a payoff array.",
        ),
    ],
    iterations: Annotated[int, typer.Option(metavar="N", min=1, help="How long to train.")] = 1000,
    algorithm: Annotated[
        Literal["cfr+", "cfr", "rm+", "rm"], typer.Option(help="rm is regret matching.")
    ] = "cfr+",
    sampled: Annotated[
        bool, typer.Option("--sampled", help="Learn from drawn actions, not mixed strategies.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the three JSON logs here.")
    ] = None,
    log_every: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Log every Nth iteration; by default, as many as fit in a few megabytes.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=picture_file, help="Draw the strategies: .png, .svg or .pdf."
        ),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Solve a small game with simultaneous moves or hidden cards."""
    if out and out.exists() and not out.is_dir():
        raise ValueError(f"--out must be a folder, and {out} is a file")
    game = api.make_game(name)
    sequences = sum(seat.size for seat in game.seats)
    every = log_every or max(1, math.ceil(iterations * sequences / _LOGGED_NUMBERS))
    players = [_LEARNERS[algorithm]() for _ in game.seats]
    trainer = api.Trainer(
        game, players, sampled=sampled, log_every=every if out or plot else None, seed=seed
    )
    trainer.train(iterations)
    solution = trainer.solution()
    if as_json:
        print_json({"game": name, "iterations": iterations} | _summary(game, solution))
    else:
        _show(game, solution)
    if out:
        trainer.log.save(out)
    if plot:
        trainer.log.plot(plot)


def _summary(game: api.Game, solution: api.Solution) -> dict[str, Any]:
    summary = {"payoffs": solution.payoffs.tolist(), "exploitability": solution.exploitability}
    actions = [[infostate.actions for infostate in seat.infostates] for seat in game.seats]
    if not isinstance(solution.strategies[0], dict):
        strategies = [strategy.tolist() for strategy in solution.strategies]
        return summary | {"strategies": strategies, "actions": [each[0] for each in actions]}
    return summary | {
        "strategies": [[row.tolist() for row in each.values()] for each in solution.strategies],
        "infostates": [list(each) for each in solution.strategies],
        "actions": actions,
    }


def _show(game: api.Game, solution: api.Solution) -> None:
    grid = table("player", "payoff", "infostate", "average strategy", left=(0, 2, 3))
    for player, (seat, strategy) in enumerate(zip(game.seats, solution.strategies, strict=True)):
        rows = list(strategy.values()) if isinstance(strategy, dict) else [strategy]
        heading = [f"P{player}", f"{solution.payoffs[player]:+z.4f}"]
        for infostate, row in zip(seat.infostates, rows[:_SHOWN_INFOSTATES], strict=False):
            mixture = "  ".join(f"{a} {p:.3f}" for a, p in zip(infostate.actions, row, strict=True))
            grid.add_row(*heading, printable(infostate.name), printable(mixture))
            heading = ["", ""]
        if len(rows) > _SHOWN_INFOSTATES:
            grid.add_row("", "", f"and {len(rows) - _SHOWN_INFOSTATES:,} more: see --json")
    if not isinstance(solution.strategies[0], dict):
        del grid.columns[2]
    console().print(grid, "", f"Exploitability {solution.exploitability:.6f}", sep="\n")
