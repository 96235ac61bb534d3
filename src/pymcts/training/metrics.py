"""metrics.csv: a row of numbers for each iteration."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from pymcts.errors import FileError
from pymcts.files import write_atomically

Row = dict[str, float]


class MetricsFile:
    """Every row has an "iteration". Columns may join later; a missing figure is an empty cell."""

    def __init__(self, path: Path, keep_through: int) -> None:
        """Drops the rows after iteration `keep_through`, which a resumed run will write again."""
        self.path = path
        rows = read_metrics(path) if path.exists() else []
        self.rows = [row for row in rows if row["iteration"] <= keep_through]
        self._columns = dict.fromkeys(name for row in self.rows for name in row)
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
        return ",".join(_cell(row[name]) if name in row else "" for name in self._columns) + "\n"

    def _write(self) -> None:
        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow(self._columns or ["iteration"])
        write_atomically(self.path, "".join([header.getvalue(), *self._lines]).encode())


def read_metrics(path: Path) -> list[Row]:
    """The rows of a metrics file, without their empty cells."""
    try:
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
        reader = csv.DictReader(lines, restval="", skipinitialspace=True)
        if "iteration" not in (reader.fieldnames or ()):
            raise ValueError("expected comma-separated columns, one of them 'iteration'")
        rows = [{name: float(cell) for name, cell in row.items() if cell} for row in reader]
        if any(row and "iteration" not in row for row in rows):
            raise ValueError("a row has no iteration")
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, csv.Error) as error:
        raise FileError(f"{path} is not a metrics file: {error}") from error
    return [row for row in rows if row]


def _cell(value: float) -> str:
    return str(int(value)) if float(value).is_integer() else f"{value:.7g}"
