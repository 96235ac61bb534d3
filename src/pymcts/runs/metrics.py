"""metrics.csv: a row of numbers for each iteration.

People open it in a spreadsheet, sort it, add notes and save it in their own locale. It is only a
log, so none of that may stop a run, and the run may lose none of it.
"""

import csv
import io
import itertools
import logging
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pymcts._support.files import NewerFormatError, check_version, write_atomically
from pymcts._support.text import mark_shown, parse_number, read_text
from pymcts.errors import FileError

log = logging.getLogger("pymcts")

Row = dict[str, float]
Cells = list[float | str]  # a row by position, with the user's text among its numbers

VERSION = 1
_ACCOUNTING = re.compile(r"\([\d.,]+\)|[\d.,]+-")  # may be a negative figure, or a note
_MAX_MB = 256
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines from the top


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
                write_atomically(spare, _Table().with_rows(self._waiting).as_csv())
            return
        if self._waiting:
            self._kept_through = int(self._waiting[-1]["iteration"])
        self._waiting, self._is_blocked = [], False
        with suppress(OSError):
            spare.unlink()

    def _write_waiting_rows(self) -> None:
        """Adds lines. Only a new column, or an edit by someone else, costs a whole rewrite."""
        fits = all(row.keys() <= set(self._columns) for row in self._waiting)
        if self._written is not None and fits and self._stamp() == self._written:
            self._add_lines([_cells(row, self._columns) for row in self._waiting])
            return
        if self._is_blocked and self.path.exists():
            self._add_lines([])  # It fails at once, where a rewrite would wait for the file.
            self._written = None
        self._rewrite(self._load(self._kept_through).with_rows(self._waiting))

    def _load(self, keep_through: int) -> "_Table":
        """If the table cannot hold all that the user put in the file, the file is set aside."""
        if not self.path.exists():
            return _Table()
        try:
            table = _read_table(self.path)
        except NewerFormatError:
            raise
        except FileError as error:
            log.warning("%s; it is kept as %s, and a new one begins", error, self._set_aside())
            return _Table()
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

    def _rewrite(self, table: "_Table") -> None:
        write_atomically(self.path, table.as_csv())
        self._columns, self._written = table.columns, self._stamp()

    def _add_lines(self, rows: Sequence[Cells]) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(_as_csv(rows))
                file.flush()
                os.fsync(file.fileno())  # The row must be on the disk before its checkpoint is.
        except OSError as error:
            raise FileError(f"cannot write {self.path}: {error.strerror}") from error
        self._written = self._stamp()

    def _stamp(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


def run_metrics(path: Path) -> list[Row]:
    """The rows of the file, and those that wait to be written to it."""
    rows, waiting = read_metrics(path), _waiting_rows(path)
    first = waiting[0]["iteration"] if waiting else math.inf
    return [row for row in rows if row["iteration"] < first] + waiting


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
    table = _read_table(path)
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


@dataclass
class _Table:
    columns: list[str] = field(default_factory=lambda: ["iteration", "version"])
    rows: list[Cells] = field(default_factory=list)  # none is shorter than `columns`
    left_out: list[str] = field(default_factory=list)  # what else the file held, such as a title

    def iteration(self, cells: Cells) -> float:
        return float(cells[self.columns.index("iteration")])

    def with_rows(self, rows: Iterable[Mapping[str, float]]) -> "_Table":
        for row in rows:
            for name in row:
                if name not in self.columns:
                    self.insert_column(self.columns.index("version"), name, "")
            self.rows.append(_cells(row, self.columns))
        return self

    def as_csv(self) -> bytes:
        return _as_csv([self.columns, *self.rows])

    def insert_column(self, place: int, name: str, value: float | str) -> None:
        self.columns.insert(place, name)
        for cells in self.rows:
            cells.insert(place, value)

    def drop_after(self, iteration: int) -> None:
        while self.rows and (last := self.iteration(self.rows[-1])) > iteration:
            if any(cell and isinstance(cell, str) for cell in self.rows.pop()):
                self.left_out.append(f"the note on iteration {last:.0f}")


def _read_table(path: Path) -> _Table:
    try:
        return _parse(read_text(path, _MAX_MB), path)
    except (ValueError, csv.Error) as error:
        raise FileError(f"{path} is not a metrics file: {error}") from error


def _parse(text: str, path: Path) -> _Table:
    lines = re.split(r"\r{0,2}\n|\r", text)
    start, delimiter = _find_header(lines)
    header, *records = _split(lines[start:], delimiter)
    columns = header if "iteration" in header else [name.lower() for name in header]
    if "version" in columns and lines[-1] and records:
        # A kill can tear the last line. A whole one has its version, which follows the figures.
        last = dict(zip(columns, records[-1], strict=False))
        if not last.get("version", "").strip("\0"):
            records.pop()

    titles = [repr(line[:40]) for line in lines[:start] if line.strip(_DELIMITERS + " ")]
    table, strays, mark = _Table(columns), [], _decimal_mark(records, delimiter)
    for record in filter(any, records):
        cells: Cells = [_value(cell, mark) for cell in record]
        cells += [""] * (len(columns) - len(cells))
        if _is_an_iteration(cells, columns):
            table.rows.append(cells)
        else:
            strays.append(repr(delimiter.join(record)[:40]))
    _check_version(table, path)
    if strays and not table.rows:
        raise ValueError(f"{strays[0]} is not an iteration and its figures")
    table.rows.sort(key=table.iteration)
    table.left_out = titles + strays
    if "version" not in columns:
        table.insert_column(len(columns), "version", VERSION)
    return table


def _find_header(lines: Sequence[str]) -> tuple[int, str]:
    """The index of the header's line, and its delimiter."""
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            if "iteration" in (name.strip('" \t\xa0').lower() for name in line.split(delimiter)):
                return index, delimiter
    raise ValueError("expected a header with a column named 'iteration'")


def _split(lines: Iterable[str], delimiter: str) -> list[list[str]]:
    texts = (f"{line.strip(' ')}\n" for line in lines)
    # Strict, because a quote that is never closed would swallow the rows after it.
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    return [[cell.strip() for cell in record] for record in reader]


def _decimal_mark(records: Sequence[Sequence[str]], delimiter: str) -> str:
    """The mark that most numbers show. Where none does, semicolons go with commas."""
    if not any("," in cell for record in records for cell in record):
        return "."
    shown = Counter(mark_shown(cell) for record in records for cell in record)
    if shown["."] == shown[","]:
        return "," if delimiter == ";" else "."
    return max(".,", key=shown.__getitem__)


def _value(text: str, mark: str) -> float | str:
    number = parse_number(text.removesuffix("%").rstrip(), mark)
    if number is None:
        return text
    return number / 100 if text.endswith("%") else number


def _is_an_iteration(cells: Cells, columns: Sequence[str]) -> bool:
    """Not so a row of averages, or one whose numbers have slipped out of their columns."""
    iteration = cells[columns.index("iteration")]
    slipped = any(isinstance(cell, float) for cell in cells[len(columns) :])
    return isinstance(iteration, float) and iteration.is_integer() and not slipped


def _check_version(table: _Table, path: Path) -> None:
    """A newer release marks every row. A stray number in that column is only an edit."""
    if "version" in table.columns:
        versions = {cells[table.columns.index("version")] for cells in table.rows}
        if len(versions) == 1 and isinstance(found := versions.pop(), float) and found > VERSION:
            check_version(int(found) if found.is_integer() else found, VERSION, path)


def _cells(row: Mapping[str, float], columns: Sequence[str]) -> Cells:
    figures = {name: _rounded(float(value)) for name, value in row.items()} | {"version": VERSION}
    return [figures.get(name, "") for name in columns]


def _rounded(value: float) -> float:
    return value if value.is_integer() else float(f"{value:.7g}")


def _as_csv(rows: Iterable[Sequence[float | str]]) -> bytes:
    text = io.StringIO()
    cells = ([c if isinstance(c, str) else str(c).removesuffix(".0") for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode()
