"""One trainer to a folder, and the three ways to ask it to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pymcts.errors import FileError


@contextmanager
def guard(folder: Path) -> Iterator[Callable[[], bool]]:
    """Creates and locks `folder`. Yields a function that says whether a stop was asked for.

    Ctrl-C, SIGTERM and a file named `stop` ask; a second signal acts as it did before.
    """
    asked = threading.Event()

    def should_stop() -> bool:
        if (folder / "stop").is_file():
            (folder / "stop").unlink(missing_ok=True)
            asked.set()
        return asked.is_set()

    with ExitStack() as cleanup:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise FileError(f"another trainer is using {folder}") from None
        except OSError as error:
            raise FileError(f"cannot use {folder} as a run folder: {error.strerror}") from error
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.enter_context(_caught_once(number, asked))
        yield should_stop


@contextmanager
def _caught_once(number: signal.Signals, caught: threading.Event) -> Iterator[None]:
    previous = signal.getsignal(number) or signal.SIG_DFL

    def handle(*_: object) -> None:
        caught.set()
        signal.signal(number, previous)

    signal.signal(number, handle)
    try:
        yield
    finally:
        signal.signal(number, previous)
