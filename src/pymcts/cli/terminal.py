"""Results go to stdout, and progress to stderr when that is a terminal."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table


def console(*, stderr: bool = False) -> Console:
    """Prints strings as they are, never as markup: style a `rich.text.Text` instead."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 1000  # A pipe has no edge to wrap at.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def table(*headers: str, left: tuple[int, ...] = (0,)) -> Table:
    """A plain table. Columns are right-aligned, except those numbered in `left`."""
    columns = (
        Column(header, justify="left" if number in left else "right", overflow="fold")
        for number, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """A bar that vanishes at the end. Yields a function that advances it by an amount."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda amount: bar.advance(task, amount)
