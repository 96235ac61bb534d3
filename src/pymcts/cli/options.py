"""Arguments and options that several commands share."""

import itertools
from pathlib import Path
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
Moves = Annotated[
    str,
    typer.Option(
        metavar="MOVE...", help="The moves so far, by name: --moves 4 4 3.", show_default=False
    ),
]


def join_moves(words: list[str]) -> list[str]:
    """Makes one value of all the words after `--moves`, since an option takes only one."""
    if "--moves" not in words:
        return words
    start = words.index("--moves") + 1
    moves = list(itertools.takewhile(lambda word: not word.startswith("--"), words[start:]))
    return [*words[:start], " ".join(moves), *join_moves(words[start + len(moves) :])]


def output_file(path: Path | None) -> Path | None:
    """An option's callback, which refuses a hopeless path before the work rather than after."""
    if path and path.is_dir():
        raise typer.BadParameter(f"{path} is a folder")
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path
