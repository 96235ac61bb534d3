"""Another program's process, from its start to its end."""

import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress

from pymcts.protocols.lines import Lines, read_lines

_GRACE = 1.0  # seconds for a program to end by itself


class OpponentError(Exception):
    """Says what the program did wrong, as the rest of a sentence that begins with its name."""


class Process:
    """A running program. It and its children end with `close`, or at the latest with Python."""

    def __init__(self, words: list[str], quit_command: str) -> None:
        pipe = subprocess.PIPE
        try:
            self._popen = popen = subprocess.Popen(
                words, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise OpponentError(f"could not be started: {error.strerror}") from None
        assert popen.stdout is not None
        assert popen.stderr is not None
        self._lines, self._last_error_line = Lines(popen.stdout), deque[str](maxlen=1)
        error_lines = filter(str.strip, read_lines(popen.stderr))
        self._error_reader = threading.Thread(
            target=self._last_error_line.extend, args=[error_lines], daemon=True
        )
        self._error_reader.start()
        self.close = weakref.finalize(self, _end, popen, self._lines, quit_command)

    def send(self, text: str) -> None:
        """A program that has ended is noticed when its reply is read."""
        assert self._popen.stdin is not None
        with suppress(OSError):
            self._popen.stdin.write(text.encode())
            self._popen.stdin.flush()

    def receive(self, deadline: float) -> str:
        """Raises TimeoutError at that time on the monotonic clock."""
        if (seconds := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        if (line := self._lines.next(seconds)) is not None:
            return line
        self.close()
        self._error_reader.join(_GRACE)
        said = "".join(f" and said {line.strip()!r:.200}" for line in list(self._last_error_line))
        raise OpponentError(f"ended with status {self._popen.returncode}{said}")


def _end(popen: subprocess.Popen[bytes], lines: Lines, quit_command: str) -> None:
    """Asks the program to quit, and then kills whatever is left of its process group."""
    assert popen.stdin is not None
    lines.abandon()
    try:
        with suppress(OSError, subprocess.TimeoutExpired):
            with popen.stdin:
                popen.stdin.write(quit_command.encode())
            popen.wait(_GRACE)
    finally:
        with suppress(OSError):
            if sys.platform != "win32":
                os.killpg(popen.pid, signal.SIGKILL)
        popen.kill()
        popen.wait()
