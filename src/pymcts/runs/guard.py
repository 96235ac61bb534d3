"""One trainer to a folder, and the three ways to ask it to stop."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from pymcts.errors import FileError
from pymcts._support.signals import caught_once

Result = TypeVar("Result")


class Stop:
    """Called, it says whether Ctrl-C, SIGTERM or a file named `stop` has asked the run to end."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "stop"
        self._asked = False
        self._at_once = False

    def __call__(self) -> bool:
        if self._file.is_file():
            self._file.unlink(missing_ok=True)
            logging.getLogger("pymcts").warning("stopping, as %s asks", self._file)
            self._asked = True
        return self._asked

    def ask(self) -> None:
        self._asked = True
        if self._at_once:
            raise KeyboardInterrupt

    def unless_asked(self, work: Callable[[], Result]) -> Result | None:
        """Does `work`, or gives None: a signal cuts it short at any point."""
        try:
            try:
                self._at_once = True
                return None if self._asked else work()
            finally:
                self._at_once = False
        except KeyboardInterrupt:
            self._asked = True
            return None


@contextmanager
def guard(folder: Path) -> Iterator[Stop]:
    """Creates and locks `folder`, and catches the first signal. A second one acts as usual."""
    stop = Stop(folder)
    with ExitStack() as cleanup:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(FileLock(folder / ".lock", timeout=0))
        except Timeout:
            raise FileError(f"another trainer is using {folder}") from None
        except OSError as error:
            raise FileError(f"cannot use {folder} as a run folder: {error.strerror}") from error
        for number in (signal.SIGINT, signal.SIGTERM):
            cleanup.enter_context(caught_once(number, stop.ask))
        yield stop
