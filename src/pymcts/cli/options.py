"""Arguments and options that several commands share."""

from typing import Annotated

import typer

PLAYER_HELP = (
    "random, uct:1000, pure:1000, or a model with an optional budget: a run, a file or a "
    "bundled name, as in runs/connect4:400."
)

GameName = Annotated[
    str,
    typer.Argument(
        metavar="GAME",
        help="As in connect4, gomoku:size=8, openspiel:hex, nim.py:Nim or hex.cpp.",
    ),
]
Seed = Annotated[int, typer.Option(metavar="S", min=0, help="Fixes every random choice.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Threads to use; by default, every core.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
