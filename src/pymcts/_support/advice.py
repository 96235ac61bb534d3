"""Advice in a message, in the terms of whoever reads it: Python's, or the command line's."""

from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False


def advice(*, python: str, command: str) -> str:
    return command if _on_command_line else python


@contextmanager
def command_line_advice() -> Iterator[None]:
    """Holds for every thread, since a command's workers speak to the same person."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before
