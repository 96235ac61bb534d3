"""Text and progress bars on a terminal. Results go to stdout, and all else to stderr."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from pymcts._support.text import printable

_PIPED_PERIOD = 5  # The seconds between lines of progress in a log.
_drawing = threading.Lock()  # held while a bar is on the screen


def console(*, stderr: bool = False) -> Console:
    """Prints strings as they are, never as markup: style a `rich.text.Text` instead."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 1000  # Lines are not wrapped in a pipe or a file.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


class Bar:
    def __init__(self, progress: Progress, label: str, total: float | None) -> None:
        self._progress = progress
        self._task = progress.add_task(printable(label), total=total)
        self._next_piped_line = 0.0

    def advance(self, amount: float = 1) -> None:
        redraw = not self._progress.live.auto_refresh
        self._progress.update(self._task, advance=amount, refresh=redraw)

    def status(self, text: str, fraction: float) -> None:
        """`fraction` is the share of the work that is done."""
        self._progress.update(self._task, description=text, completed=fraction, total=1)

    def heading(self, text: str) -> None:
        self._print(text, "bold")

    def line(self, text: str, style: str | None = None) -> None:
        """Prints above the bar. Without a terminal, stdout gets a line every few seconds."""
        if not self._progress.disable or time.monotonic() >= self._next_piped_line:
            self._next_piped_line = time.monotonic() + _PIPED_PERIOD
            self._print(text, style)

    def _print(self, text: str, style: str | None) -> None:
        if not self._progress.disable:
            self._progress.console.print(printable(text), style=style, no_wrap=True)
            return
        with suppress(BrokenPipeError):  # The work goes on, though nobody reads its progress.
            print(printable(text), flush=True)


@contextmanager
def progress(
    label: str, total: float | None = None, *, shown: bool = True, animated: bool = True
) -> Iterator[Bar]:
    """A bar that vanishes at the end, and is drawn only on a terminal that shows no other.

    Unless `animated`, it is drawn only when it advances, so that a person can type meanwhile.
    """
    screen = console(stderr=True)
    is_drawn = shown and screen.is_terminal and _drawing.acquire(blocking=False)
    bar = Progress(
        TimeElapsedColumn(),
        BarColumn(24),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
        console=screen,
        disable=not is_drawn,
        transient=True,
        auto_refresh=animated,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=animated,
    )
    try:
        with bar:
            yield Bar(bar, label, total)
    finally:
        if is_drawn:
            _drawing.release()


@contextmanager
def training_display() -> Iterator[Bar]:
    """A bar for a whole run. What the run logs is shown even without a terminal."""
    with progress("starting") as bar:
        log, handler = logging.getLogger("pymcts"), _Messages(bar._progress.console)
        level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            yield bar
        finally:
            log.removeHandler(handler)
            log.setLevel(level)


class _Messages(logging.Handler):
    def __init__(self, screen: Console) -> None:
        super().__init__()
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            self._screen.print(f"warning: {text}", style="yellow", soft_wrap=True)
        elif record.name == "pymcts":  # The modules' own loggers are for debugging.
            # Piped, the standard error holds only warnings and errors.
            (self._screen if self._screen.is_terminal else console()).print(text, soft_wrap=True)
