"""The progress bars that the original draws."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


@contextmanager
def progress(label: str, total: int, *, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Yields the function that counts one step. Draws only on a terminal."""
    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        disable=not (shown and console.is_terminal),
        # A player may be a person at the keyboard, so the bar is drawn only between games.
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.update(task, advance=1, refresh=True)
