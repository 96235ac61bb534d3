"""The lines of a pipe, which can be awaited with a time limit on every platform."""

import codecs
import io
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import IO, cast

LONGEST_LINE = 4096
_MOST_WAITING = 1024  # After that the writer has to wait, so that it cannot fill the memory.
_POLL = 0.1  # seconds; on Windows, Ctrl-C cannot end a longer wait


def read_lines(stream: IO[bytes], longest: int = LONGEST_LINE) -> Iterator[str]:
    """Without their ends. A line that is too long is cut and gets a "…", which makes it invalid.

    A line ends with CR LF, LF or CR. A text stream would hold back one that ends with CR, to see
    whether LF follows, and its writer may be waiting for our answer.
    """
    rest, follows_cr = "", False
    with stream:
        chunks = iter(cast(io.BufferedIOBase, stream).read1, b"")
        for text in codecs.iterdecode(chunks, "utf-8-sig", errors="replace"):
            *lines, rest = re.split("\r\n?|\n", rest + text.removeprefix("\n" * follows_cr))
            rest, follows_cr = rest[: longest + 1], text.endswith("\r")
            yield from (_cut(line, longest) for line in lines)
    if rest:
        yield _cut(rest, longest)


def _cut(line: str, longest: int) -> str:
    return line if len(line) <= longest else line[:longest] + " …"


class Lines:
    """A thread reads the stream, and closes it at its end."""

    def __init__(self, stream: IO[bytes], longest: int = LONGEST_LINE) -> None:
        self._longest = longest
        self._queue: Queue[str | None] = Queue(_MOST_WAITING)
        self._abandoned = False
        threading.Thread(target=self._read, args=[stream], name="pymcts-lines", daemon=True).start()

    def __iter__(self) -> Iterator[str]:
        """Until the stream ends."""
        while True:
            with suppress(TimeoutError):
                if (line := self.next(_POLL)) is None:
                    return
                yield line

    def next(self, seconds: float) -> str | None:
        """None at the end of the stream."""
        try:
            line = self._queue.get(timeout=seconds)
        except Empty:
            raise TimeoutError from None
        if line is None:
            self._queue.put(None)
        return line

    @property
    def has_more(self) -> bool:
        """Whether a line, or the end, has come and not been taken."""
        return not self._queue.empty()

    def abandon(self) -> None:
        """Nobody will take more lines, so the thread drops them rather than wait for room."""
        self._abandoned = True

    def _read(self, stream: IO[bytes]) -> None:
        try:
            for line in read_lines(stream, self._longest):
                self._put(line)
        finally:
            self._put(None)

    def _put(self, line: str | None) -> None:
        while True:
            with suppress(Full):
                return self._queue.put(line, not self._abandoned, _POLL)
            if self._abandoned:
                return None
