"""How one thread ends another's searches: on request, and when the interpreter exits."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

from pymcts import _core

_EXIT_WAIT = 5.0  # seconds
_exiting_thread: int | None = None
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


def raise_if_interrupted() -> None:
    """Every search calls this between its batches."""
    if _exiting_thread is not None and _exiting_thread != threading.get_ident():
        raise SystemExit
    if (cancel := _cancel.get()) is not None and cancel.is_set():
        raise CancelledError


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, this thread's searches raise CancelledError within a batch."""
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


@atexit.register
def _end_other_threads_searches() -> None:
    """A daemon thread that takes the GIL back once shutdown has begun aborts the process.

    So at exit each search is told to end its thread quietly, and is waited for.
    """
    global _exiting_thread
    _exiting_thread = threading.get_ident()
    deadline = time.monotonic() + _EXIT_WAIT
    while _core.Exclusive.entered and time.monotonic() < deadline:
        time.sleep(0.005)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_core.Exclusive, "entered", 0))
