"""Catching the signals that would end the process."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

# Beside SIGINT and SIGTERM: a closed terminal, Ctrl-\ and Ctrl-Break, and job schedulers' warnings.
_NAMES = "SIGHUP", "SIGQUIT", "SIGBREAK", "SIGXCPU", "SIGUSR1", "SIGUSR2", "SIGALRM"
_OTHER_FATAL = [signal.Signals[name] for name in _NAMES if hasattr(signal, name)]


@contextmanager
def caught_once(number: signal.Signals, action: Callable[[], None]) -> Iterator[None]:
    """Within the block, the first such signal calls `action`, and a second acts as it did before.

    Off the main thread this does nothing, since Python lets only that thread set a handler.
    """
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


@contextmanager
def _caught_if_unhandled(
    numbers: Iterable[signal.Signals], action: Callable[[signal.Signals], None]
) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers:
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.enter_context(caught_once(number, partial(action, number)))
        yield


def fatal_signals_as_sigterm() -> AbstractContextManager[None]:
    """Within the block, SIGHUP and its like raise SIGTERM, unless they have a handler."""
    return _caught_if_unhandled(_OTHER_FATAL, lambda _: signal.raise_signal(signal.SIGTERM))


def before_fatal_signal(action: Callable[[], None]) -> AbstractContextManager[None]:
    """If a signal that nobody handles is about to end the process, `action` runs first."""

    def end(number: signal.Signals) -> None:
        try:
            action()
        finally:
            signal.raise_signal(number)

    return _caught_if_unhandled((signal.SIGTERM, *_OTHER_FATAL), end)


@contextmanager
def signals_deferred() -> Iterator[None]:
    """A signal that would end the process waits until the block is over."""
    arrived: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM, *_OTHER_FATAL):
                    previous = signal.signal(number, lambda caught, _: arrived.append(caught))
                    stack.callback(signal.signal, number, previous or signal.SIG_DFL)
            yield
    finally:
        for caught in arrived[:1]:
            signal.raise_signal(caught)
