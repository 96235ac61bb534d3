"""metrics.csv: a row of numbers for each iteration.

People open it in a spreadsheet, sort it, add notes and save it in their own locale. It is only a
log, so none of that may stop a run, and the run may lose none of it.
"""

import itertools
import logging
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path

from pymcts._support.files import NewerFormatError, write_atomically
from pymcts.errors import FileError
from pymcts.runs.table import Cells, Table, as_cells, as_csv, parse_table, read_table, table_text

log = logging.getLogger("pymcts")

Row = dict[str, float]

_ACCOUNTING = re.compile(r"\([\d.,]+\)|[\d.,]+-")  # may be a negative figure, or a note


class MetricsFile:
    """Every row has an "iteration". Columns may join later; a missing figure is an empty cell.

    Windows cannot write a file that a spreadsheet has open. New rows then wait in a second file.
    """

    def __init__(self, path: Path, keep_through: int) -> None:
        """Drops the rows after iteration `keep_through`, which a resumed run will write again."""
        self.path = path
        self._columns: list[str] = []
        self._written: tuple[int, int] | None = None  # the file's stamp after our last write
        self._waiting = [row for row in _waiting_rows(path) if row["iteration"] <= keep_through]
        self._kept_through = (
            int(self._waiting[0]["iteration"]) - 1 if self._waiting else keep_through
        )
        self._is_blocked = False
        if path.exists() or self._waiting:
            self._flush()

    def append(self, row: Mapping[str, float]) -> None:
        self._waiting.append(dict(row))
        self._flush()

    def _flush(self) -> None:
        spare = _waiting_path(self.path)
        try:
            self._write_waiting_rows()
        except NewerFormatError:
            raise
        except FileError as error:
            if not self._is_blocked:
                log.warning("%s; until that works, the new rows wait in %s", error, spare)
            self._is_blocked = True
            with suppress(FileError):
                write_atomically(spare, Table().with_rows(self._waiting).as_csv())
            return
        if self._waiting:
            self._kept_through = int(self._waiting[-1]["iteration"])
        self._waiting, self._is_blocked = [], False
        with suppress(OSError):
            spare.unlink()

    def _write_waiting_rows(self) -> None:
        """Adds lines. Only a new column, or an edit by someone else, costs a whole rewrite."""
        fits = all(row.keys() <= set(self._columns) for row in self._waiting)
        if self._written is not None and fits and _stamp(self.path) == self._written:
            self._add_lines([as_cells(row, self._columns) for row in self._waiting])
            return
        if self._is_blocked and self.path.exists():
            self._add_lines([])  # It fails at once, where a rewrite would wait for the file.
            self._written = None
        self._rewrite(self._load(self._kept_through).with_rows(self._waiting))

    def _load(self, keep_through: int) -> Table:
        """If the table cannot hold all that the user put in the file, the file is set aside."""
        if not self.path.exists():
            return Table()
        try:
            table = read_table(self.path)
        except NewerFormatError:
            raise
        except FileError as error:
            log.warning("%s; it is kept as %s, and a new one begins", error, self._set_aside())
            return Table()
        table.drop_after(keep_through)
        if table.left_out:
            what = table.left_out[0]
            log.warning("%s goes on without %s, kept in %s", self.path, what, self._set_aside())
            self._rewrite(table)
        return table

    def _set_aside(self) -> Path:
        copies = (self.path.with_stem(f"{self.path.stem}.{n}") for n in itertools.count(1))
        copy = next(copy for copy in copies if not copy.exists())
        try:
            return self.path.rename(copy)
        except OSError as error:
            raise FileError(f"cannot write {copy}: {error.strerror}") from error

    def _rewrite(self, table: Table) -> None:
        write_atomically(self.path, table.as_csv())
        self._columns, self._written = table.columns, _stamp(self.path)

    def _add_lines(self, rows: Sequence[Cells]) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(as_csv(rows))
                file.flush()
                os.fsync(file.fileno())  # The row must be on the disk before its checkpoint is.
        except OSError as error:
            raise FileError(f"cannot write {self.path}: {error.strerror}") from error
        self._written = _stamp(self.path)


def run_metrics(path: Path) -> list[Row]:
    """The rows of the file, and those that wait to be written to it."""
    return MetricsFollower(path).rows()


class MetricsFollower:
    """Reads the metrics of a run again and again. Lines that it has parsed are not parsed twice."""

    def __init__(self, path: Path) -> None:
        self._path, self._text = path, ""
        self._stamps: list[tuple[int, int] | None] = []
        self._rows: list[Row] = []

    @property
    def has_changed(self) -> bool:
        """Since the last call of `rows`."""
        return self._stamps != self._current_stamps()

    def rows(self) -> list[Row]:
        """Those of the file, and those that wait to be written to it."""
        stamps, text = self._current_stamps(), table_text(self._path)
        self._rows, self._text = self._rows_of(text), text
        waiting, self._stamps = _waiting_rows(self._path), stamps
        first = waiting[0]["iteration"] if waiting else math.inf
        return [row for row in self._rows if row["iteration"] < first] + waiting

    def _current_stamps(self) -> list[tuple[int, int] | None]:
        return [_stamp(self._path), _stamp(_waiting_path(self._path))]

    def _rows_of(self, text: str) -> list[Row]:
        known = self._text
        if known.startswith("iteration,") and known.endswith("\n") and text.startswith(known):
            header = known[: known.index("\n") + 1]
            with suppress(FileError):  # A note alone is no table, though the whole file is.
                added = _figures(parse_table(header + text[len(known) :], self._path), self._path)
                return sorted(self._rows + added, key=itemgetter("iteration"))
        return _figures(parse_table(text, self._path), self._path)


def _stamp(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file does."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _waiting_path(path: Path) -> Path:
    return path.with_suffix(".waiting.csv")


def _waiting_rows(path: Path) -> list[Row]:
    try:
        return read_metrics(spare) if (spare := _waiting_path(path)).exists() else []
    except NewerFormatError:
        raise
    except FileError as error:
        log.warning("%s; going on without its rows", error)
        return []


def read_metrics(path: Path) -> list[Row]:
    """The rows of a metrics file in order of iteration, without their text and their version."""
    return _figures(read_table(path), path)


def _figures(table: Table, path: Path) -> list[Row]:
    named = [dict(zip(table.columns, cells, strict=False)) for cells in table.rows]
    rows = [{k: v for k, v in cells.items() if isinstance(v, float)} for cells in named]
    figures = {name for row in rows for name in row} - {"", "version"}
    unread = table.left_out + [
        f"{cell!r:.40} under {name!r:.40}"
        for cells in named
        for name, cell in cells.items()
        if cell and isinstance(cell, str) and (name in figures or _ACCOUNTING.fullmatch(cell))
    ]
    if unread:
        log.warning("%s is read without %s", path, ", ".join(unread[:3]))
    return [{name: value for name, value in row.items() if name in figures} for row in rows]
