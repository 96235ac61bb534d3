"""metrics.csv: a row of numbers for each iteration."""

import csv
import io
import math
from collections.abc import Mapping
from pathlib import Path

from pymcts.errors import FileError
from pymcts.files import read_at_most, write_atomically

Row = dict[str, float]

VERSION = 1
_MAX_MB = 256


class MetricsFile:
    """Every row has an "iteration". Columns may join later; a missing figure is an empty cell."""

    def __init__(self, path: Path, keep_through: int) -> None:
        """Drops the rows after iteration `keep_through`, which a resumed run will write again."""
        self.path = path
        rows = read_metrics(path) if path.exists() else []
        self.rows = [row for row in rows if row["iteration"] <= keep_through]
        self._columns = dict.fromkeys(["iteration", *(name for row in self.rows for name in row)])
        self._lines = [self._line(row) for row in self.rows]
        if len(self.rows) < len(rows):
            self._write()

    def append(self, row: Mapping[str, float]) -> None:
        self.rows.append(dict(row))
        if row.keys() <= self._columns.keys():
            self._lines.append(self._line(row))
        else:
            self._columns |= dict.fromkeys(row)
            self._lines = [self._line(row) for row in self.rows]
        self._write()

    def _line(self, row: Mapping[str, float]) -> str:
        cells = [_cell(row[name]) if name in row else "" for name in self._columns]
        return ",".join([*cells, str(VERSION)]) + "\n"

    def _write(self) -> None:
        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow([*self._columns, "version"])
        write_atomically(self.path, "".join([header.getvalue(), *self._lines]).encode())


def read_metrics(path: Path) -> list[Row]:
    """The rows of a metrics file, without their empty cells and their version."""
    content = read_at_most(path, _MAX_MB)
    try:
        lines = map(str.strip, content.decode("utf-8-sig").splitlines())
        reader = csv.DictReader(lines, restval="", skipinitialspace=True)
        if "iteration" not in (reader.fieldnames or ()):
            raise ValueError("expected comma-separated columns, one of them 'iteration'")
        rows = [_numbers(path, cells, reader.line_num) for cells in reader]
    except (ValueError, csv.Error) as error:
        raise FileError(f"{path} is not a metrics file: {error}") from error
    return [row for row in rows if row]


def _numbers(path: Path, cells: dict[str, str], line: int) -> Row:
    version = cells.pop("version", "") or str(VERSION)
    if version.isdecimal() and int(version) > VERSION:
        raise FileError(f"{path} has format version {version}; this pymcts reads version {VERSION}")
    try:
        row = {name: float(cell) for name, cell in cells.items() if cell}
    except (ValueError, TypeError):  # Cells beyond the header come as a list.
        raise ValueError(f"line {line} is not a number or a blank for each column") from None
    if row and not row.get("iteration", math.nan).is_integer():
        raise ValueError(f"line {line} has no iteration")
    return row


def _cell(value: float) -> str:
    return str(int(value)) if float(value).is_integer() else f"{value:.7g}"
