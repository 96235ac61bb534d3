"""A signal that is caught once, so that a second one acts as usual."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def caught_once(number: signal.Signals, action: Callable[[], None]) -> Iterator[None]:
    """Only the main thread can catch signals: on any other, this does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.getsignal(number) or signal.SIG_DFL

    def handle(*_: object) -> None:
        signal.signal(number, previous)
        action()

    signal.signal(number, handle)
    try:
        yield
    finally:
        signal.signal(number, previous)
