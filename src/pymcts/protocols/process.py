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

    def __init__(self, words: list[str], farewell: str) -> None:
        pipe = subprocess.PIPE
        try:
            self._popen = popen = subprocess.Popen(
                words, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise OpponentError(f"could not be started: {error.strerror}") from None
        assert popen.stdout is not None
        assert popen.stderr is not None
        self._lines, self._complaints = Lines(popen.stdout), deque[str](maxlen=1)
        complaints = filter(str.strip, read_lines(popen.stderr))
        self._listener = threading.Thread(
            target=self._complaints.extend, args=[complaints], daemon=True
        )
        self._listener.start()
        self.close = weakref.finalize(self, _end, popen, self._lines, farewell)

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
        self._listener.join(_GRACE)
        said = "".join(f" and said {line.strip()!r:.200}" for line in list(self._complaints))
        raise OpponentError(f"ended with status {self._popen.returncode}{said}")


def _end(popen: subprocess.Popen[bytes], lines: Lines, farewell: str) -> None:
    assert popen.stdin is not None
    lines.abandon()
    try:
        with suppress(OSError, subprocess.TimeoutExpired):
            with popen.stdin:
                popen.stdin.write(farewell.encode())
            popen.wait(_GRACE)
    finally:
        with suppress(OSError):
            if sys.platform != "win32":
                os.killpg(popen.pid, signal.SIGKILL)
        popen.kill()
        popen.wait()
