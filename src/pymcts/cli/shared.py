"""What several commands share: arguments, options, and results as JSON or as tables."""

import itertools
import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.table import Column, Table

from pymcts._support.files import image_format

PLAYER_HELP = (
    "A player is random, uct:1000, pure:1000, python:bot.py:choose, gtp:COMMAND, gomocup:COMMAND, "
    "uci:COMMAND, or a model: a run, a file or a bundled name. A budget and options may follow, "
    "as in runs/connect4:400 or runs/mine:0.5s,net=net.py:Net,rule=gumbel."
)

GameName = Annotated[
    str,
    typer.Argument(
        metavar="GAME",
        help="As in connect4, gomoku:size=8, openspiel:hex, nim.py:Nim or hex.cpp.",
    ),
]
OptionalPlayer = Annotated[
    str | None,
    typer.Argument(
        metavar="PLAYER", help=f"{PLAYER_HELP} By default, the game's bundled model, or else UCT."
    ),
]
Seed = Annotated[int, typer.Option(metavar="S", min=0, help="Fixes every random choice.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Threads to use; by default, every core.")
]
MaxMoves = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, help="Cut a game off here; by default, at 1,000 moves or its own limit."
    ),
]
OwnNet = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="An nn.Module of your own.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Position = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="Start here: in chess, a FEN. --moves follow from it."),
]
Moves = Annotated[
    str,
    typer.Option(
        metavar="MOVE...", help="The moves so far, by name: --moves 4 4 3.", show_default=False
    ),
]


def join_moves(words: list[str]) -> list[str]:
    """Makes one value of all the words after `--moves`, since an option takes only one."""
    for start, word in enumerate(words):
        option, _, first = word.partition("=")
        if option == "--moves":
            rest = words[start + 1 :]
            moves = list(itertools.takewhile(lambda w: w != "-h" and not w.startswith("--"), rest))
            joined = " ".join([first, *moves]).strip()
            return [*words[:start], option, joined, *join_moves(rest[len(moves) :])]
    return words


def output_file(path: Path | None) -> Path | None:
    """An option's callback, which refuses an unusable path before the work rather than after."""
    if path and path.is_dir():
        raise typer.BadParameter(f"{path} is a folder")
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path


def picture_file(path: Path | None) -> Path | None:
    """Like `output_file`, and refuses an unknown image format too."""
    if path and output_file(path):
        image_format(path)
    return path


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def table(*headers: str, left: tuple[int, ...] = (0,)) -> Table:
    """A plain table. Columns are right-aligned, except those numbered in `left`."""
    columns = (
        Column(header, justify="left" if number in left else "right", overflow="fold")
        for number, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
