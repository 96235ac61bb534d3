"""Keeps metrics.csv up with the run's log, and changes nothing that a user has written in it."""

import csv
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from pymcts._support.files import Stamp, file_stamp, write_atomically
from pymcts._support.text import read_bytes
from pymcts.errors import FileError
from pymcts.runs.history import History
from pymcts.runs.sheet import MAX_MB, Layout, read_sheet

log = logging.getLogger("pymcts")

_FIGURES = re.compile(rb"[-+\d.,e]*\0*")


class SheetWriter:
    """It never raises, since the run can do without the copy. It warns at most once."""

    def __init__(self, path: Path, history: History) -> None:
        self._path, self._history = path, history
        self._stamp: Stamp = None  # of the copy after the last update, unless that failed
        self._layout: Layout | None = None  # None for a copy that can take no lines
        self._is_edited = self._has_warned = False
        self._present: set[float] = set()  # An edited copy keeps the rows that a resume redoes.

    def update(self, last: float, new: dict[str, float] | None = None) -> None:
        """Brings the copy up to iteration `last`. That usually takes only a line for `new`."""
        try:
            # On Windows this fails at once if a spreadsheet has the file open.
            with self._path.open("a+b") as file:
                is_done = new is not None and self._add_line(file, new)
            if not is_done:
                self._layout = self._catch_up(self._history.rows(), last)
            self._stamp = file_stamp(self._path)
        except (OSError, FileError) as error:
            self._stamp = None
            self._warn_of_waiting_rows(error)

    def _add_line(self, file: BinaryIO, row: dict[str, float]) -> bool:
        """False if someone else has touched the copy, or if it needs a new column."""
        if self._stamp != file_stamp(self._path):
            return False
        if self._layout is None or row["iteration"] in self._present:
            return True
        if missing := row.keys() - self._layout.columns:
            if not self._is_edited:
                return False
            self._warn_of_missing_column(min(missing))
        _append(file, self._layout.lines([row]))
        return True

    def _catch_up(self, rows: list[dict[str, float]], last: float) -> Layout | None:
        """A copy that nobody has edited is written afresh. Any other only gets more lines."""
        content = read_bytes(self._path, MAX_MB)
        kept = [row for row in rows if row["iteration"] <= last]
        names = dict.fromkeys(name for row in kept for name in row)
        columns = _unedited_columns(content, rows)
        self._is_edited, self._present = columns is None, set()
        if columns is not None:
            layout = Layout([*dict.fromkeys(["iteration", *columns[:-1], *names]), "version"])
            write_atomically(self._path, layout.lines(kept, with_header=True))
            return layout
        try:
            if b"\0" in content[:4]:  # UTF-16 or UTF-32, in which our lines would be garbage
                raise FileError(f"{self._path} is not in UTF-8")
            layout, present, _ = read_sheet(self._path)
        except FileError as error:
            self._warn_of_waiting_rows(error)
            return None
        if missing := names.keys() - layout.columns:
            self._warn_of_missing_column(min(missing))
        self._present = known = {row["iteration"] for row in present}
        if added := layout.lines(row for row in kept if row["iteration"] not in known):
            with self._path.open("a+b") as file:
                _append(file, added)
        return layout

    def _warn_of_waiting_rows(self, cause: Exception) -> None:
        self._warn(f"{cause}; until that is mended, the new rows wait in {self._history.path}")

    def _warn_of_missing_column(self, name: str) -> None:
        self._warn(
            f"{self._path} has been edited, so it gets no new column such as {name!r}; rename it, "
            "and the run writes a whole one"
        )

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            log.warning("%s", message)
        self._has_warned = True


def _append(file: BinaryIO, lines: bytes) -> None:
    """An editor may have saved the last line without its end."""
    file.seek(-1, os.SEEK_END)
    file.write(lines if file.read(1) in (b"\n", b"\r") else b"\n" + lines)


def _unedited_columns(content: bytes, rows: Sequence[dict[str, float]]) -> list[str] | None:
    """The header of a copy whose lines are the first that pymcts writes for these rows.

    It may end in a line that a kill has torn, or in the zeros that a power cut leaves.
    """
    header = content.partition(b"\n")[0].decode(errors="replace")
    if not (header.startswith("iteration,") and header.endswith(",version") and "\r" not in header):
        return None if content else []
    (columns,) = csv.reader([header[: csv.field_size_limit()]])
    whole, newline, rest = content.rpartition(b"\n")
    lacks_version = not any(rest.rstrip(b"\0").split(b",")[len(columns) - 1 :])
    if lacks_version and _FIGURES.fullmatch(rest):
        content = whole + newline
    return columns if Layout(columns).lines(rows, with_header=True).startswith(content) else None
