"""Keeps the engine safe from a second thread, from itself, and from the interpreter's exit."""

import atexit
import os
import threading
import time
from types import TracebackType

_EXIT_PATIENCE = 5.0  # seconds


class _Searches:
    """The threads that are inside a search.

    A daemon thread that takes the GIL back once the interpreter has begun to shut down aborts the
    process. So at exit each is told to stop, and is waited for.
    """

    def __init__(self) -> None:
        self.threads: list[int] = []
        self.exiting_thread: int | None = None

    def stop(self) -> None:
        self.exiting_thread = threading.get_ident()
        deadline = time.monotonic() + _EXIT_PATIENCE
        while self.threads and time.monotonic() < deadline:
            time.sleep(0.005)

    def after_fork(self) -> None:
        self.threads = [thread for thread in self.threads if thread == threading.get_ident()]


_searches = _Searches()
atexit.register(_searches.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_searches.after_fork)


def stop_if_exiting() -> None:
    """Ends the calling thread quietly if another is shutting the interpreter down."""
    if _searches.exiting_thread is not None and _searches.exiting_thread != threading.get_ident():
        raise SystemExit


class Exclusive:
    """Refuses a second entry. Waiting would deadlock a callback that calls back in."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise RuntimeError(
                f"this {self._owner} is busy, in another thread or in the call that led here"
            )
        _searches.threads.append(threading.get_ident())

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        _searches.threads.remove(threading.get_ident())
        self._lock.release()
