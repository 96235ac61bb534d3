"""Lets a message name a Python argument or a command's option, whichever its reader is using."""

from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False


def advice(*, python: str, command: str) -> str:
    return command if _on_command_line else python


@contextmanager
def command_line_advice() -> Iterator[None]:
    """Within the block, advice is for the command line. That holds in every thread."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before
