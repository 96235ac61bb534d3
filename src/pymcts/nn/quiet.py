"""Silences a library for one thread, while the warnings of the others still arrive."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def no_warnings() -> Iterator[None]:
    """Drops this thread's warnings. `warnings.catch_warnings` would drop every thread's."""
    thread: int | None = threading.get_ident()

    # A filter applies to the subclasses of its category. On this thread, everything passes for one.
    class OnThisThread(type):
        def __subclasscheck__(cls, category: type) -> bool:
            return threading.get_ident() == thread

    class AnyWarning(Warning, metaclass=OnThisThread):
        pass

    warnings.simplefilter("ignore", AnyWarning)
    try:
        yield
    finally:
        thread = None  # in case another thread has copied the filters meanwhile
        with suppress(ValueError):
            warnings.filters.remove(("ignore", None, AnyWarning, None, 0))  # type: ignore[attr-defined]


@contextmanager
def no_root_logging() -> Iterator[None]:
    """Drops what this thread gives to `logging.warning` and its like."""
    root, thread = logging.getLogger(), threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    # `logging.warning` would add a handler for good if the root has none, so lend it one. That
    # prints other threads' records as Python does by default.
    placeholder = logging.NullHandler() if root.handlers else logging.lastResort
    placeholder = placeholder or logging.NullHandler()
    root.addFilter(is_from_elsewhere)
    root.addHandler(placeholder)
    try:
        yield
    finally:
        root.removeHandler(placeholder)
        root.removeFilter(is_from_elsewhere)
