"""The text of metrics.csv, as pymcts writes it and as a spreadsheet saves it again."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pymcts._support.files import check_version
from pymcts._support.text import mark_shown, parse_number, read_text
from pymcts.errors import FileError

Cells = list[float | str]  # a row by position, with the user's text among its numbers

VERSION = 1
_MAX_MB = 256
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines from the top


@dataclass
class Table:
    columns: list[str] = field(default_factory=lambda: ["iteration", "version"])
    rows: list[Cells] = field(default_factory=list)  # none is shorter than `columns`
    left_out: list[str] = field(default_factory=list)  # what else the file held, such as a title

    def iteration(self, cells: Cells) -> float:
        return float(cells[self.columns.index("iteration")])

    def with_rows(self, rows: Iterable[Mapping[str, float]]) -> Self:
        for row in rows:
            for name in row:
                if name not in self.columns:
                    self.insert_column(self.columns.index("version"), name, "")
            self.rows.append(as_cells(row, self.columns))
        return self

    def as_csv(self) -> bytes:
        return as_csv([self.columns, *self.rows])

    def insert_column(self, place: int, name: str, value: float | str) -> None:
        self.columns.insert(place, name)
        for cells in self.rows:
            cells.insert(place, value)

    def drop_after(self, iteration: int) -> None:
        while self.rows and (last := self.iteration(self.rows[-1])) > iteration:
            if any(cell and isinstance(cell, str) for cell in self.rows.pop()):
                self.left_out.append(f"the note on iteration {last:.0f}")


def read_table(path: Path) -> Table:
    return parse_table(table_text(path), path)


def table_text(path: Path) -> str:
    return read_text(path, _MAX_MB)


def parse_table(text: str, path: Path) -> Table:
    try:
        return _parse(text, path)
    except (ValueError, csv.Error) as error:
        raise FileError(f"{path} is not a metrics file: {error}") from error


def _parse(text: str, path: Path) -> Table:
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
    table, strays, mark = Table(columns), [], _decimal_mark(records, delimiter)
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


def _check_version(table: Table, path: Path) -> None:
    """A newer release marks every row. A stray number in that column is only an edit."""
    if "version" in table.columns:
        versions = {cells[table.columns.index("version")] for cells in table.rows}
        if len(versions) == 1 and isinstance(found := versions.pop(), float) and found > VERSION:
            check_version(int(found) if found.is_integer() else found, VERSION, path)


def as_cells(row: Mapping[str, float], columns: Sequence[str]) -> Cells:
    figures = {name: _rounded(float(value)) for name, value in row.items()} | {"version": VERSION}
    return [figures.get(name, "") for name in columns]


def _rounded(value: float) -> float:
    return value if value.is_integer() else float(f"{value:.7g}")


def as_csv(rows: Iterable[Sequence[float | str]]) -> bytes:
    text = io.StringIO()
    cells = ([c if isinstance(c, str) else str(c).removesuffix(".0") for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().encode()
