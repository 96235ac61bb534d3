"""Lets the interpreter exit while other threads search.

A daemon thread that takes the GIL back once shutdown has begun aborts the process. So at exit each
search is told to stop, and is waited for.
"""

import atexit
import os
import threading
import time

from pymcts._core import Exclusive

_PATIENCE = 5.0  # seconds
_exiting_thread: int | None = None


def stop_if_exiting() -> None:
    """Ends the calling thread quietly if another is shutting the interpreter down."""
    if _exiting_thread is not None and _exiting_thread != threading.get_ident():
        raise SystemExit


@atexit.register
def _stop_searches() -> None:
    global _exiting_thread
    _exiting_thread = threading.get_ident()
    deadline = time.monotonic() + _PATIENCE
    while Exclusive.entered and time.monotonic() < deadline:
        time.sleep(0.005)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(Exclusive, "entered", 0))
