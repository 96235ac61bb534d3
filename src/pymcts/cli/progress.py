"""The progress of a training run, on a terminal's stderr."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from pymcts.cli.terminal import printable


class TrainingDisplay:
    """A bar for the whole run, with finished iterations scrolling above it."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("starting", total=None)

    def status(self, text: str, fraction: float | None = None) -> None:
        """`fraction` is the share of the run that is done; None when the run has no end."""
        total = None if fraction is None else 1
        self._progress.update(self._task, description=text, completed=fraction, total=total)

    def line(self, text: str, style: str | None = None) -> None:
        if not self._progress.disable:
            self._progress.console.print(printable(text), style=style, no_wrap=True)


class _Warnings(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__(logging.WARNING)
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(
            printable(f"warning: {record.getMessage()}"), style="yellow", soft_wrap=True
        )


@contextmanager
def training_display() -> Iterator[TrainingDisplay]:
    """Shows nothing but the warnings of pymcts when stderr is not a terminal."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    progress = Progress(
        TimeElapsedColumn(),
        BarColumn(24),
        TaskProgressColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=4,
        transient=True,
    )
    log, handler = logging.getLogger("pymcts"), _Warnings(console)
    log.addHandler(handler)
    try:
        with progress:
            yield TrainingDisplay(progress)
    finally:
        log.removeHandler(handler)
