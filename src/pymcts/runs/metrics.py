"""A run's metrics: a row of numbers for each iteration.

The run keeps them in its own log (history.py), and reads only that. metrics.csv is a copy for
people, who sort it, add notes and save it in their own locale. Nothing that they do to it stops a
run, and the run changes nothing that they wrote.
"""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

from pymcts._support.files import NewerFormatError, Stamp, file_stamp
from pymcts.errors import FileError
from pymcts.runs.history import History
from pymcts.runs.sheet import read_sheet
from pymcts.runs.sheet_writer import SheetWriter

log = logging.getLogger("pymcts")

Row = dict[str, float]


class MetricsFile:
    """Writes the log, and its copy at `path`. Every row has an "iteration"; other keys may vary."""

    def __init__(self, path: Path, keep_through: int) -> None:
        """Drops the rows after iteration `keep_through`, which a resumed run will write again."""
        self._history = history = History(path.parent)
        self._copy = SheetWriter(path, history)
        if path.exists() and not history.path.exists():
            try:
                rows = _rows_without_log(path)
            except NewerFormatError:
                raise
            except FileError as error:
                log.warning("%s; going on without the metrics of earlier iterations", error)
            else:
                history.replace(rows)
        if history.path.exists():
            kept = [row for row in history.rows() if row["iteration"] <= keep_through]
            self._copy.update(keep_through)  # Only the whole log shows whether it has been edited.
            history.replace(kept)

    def append(self, row: Mapping[str, float]) -> None:
        rounded = {name: _rounded(float(value)) for name, value in row.items()}
        self._history.append(rounded)
        self._copy.update(row["iteration"], rounded)


def _rounded(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.7g}")


def has_metrics(path: Path) -> bool:
    """Whether the run whose metrics.csv is `path` has either of the two files."""
    return History(path.parent).path.exists() or path.exists()


def run_metrics(path: Path) -> list[Row]:
    """The rows of the run whose metrics.csv is `path`."""
    return MetricsFollower(path).rows()


def read_metrics(path: Path) -> list[Row]:
    """The rows of a CSV file itself, in order of iteration."""
    _, rows, unread = read_sheet(path)
    if unread:
        log.warning("%s is read without %s", path, ", ".join(unread[:3]))
    return rows


class MetricsFollower:
    """Reads the metrics of a run again and again, and parses each line of its log only once."""

    def __init__(self, path: Path) -> None:
        """`path` is the run's metrics.csv."""
        self._path, self._history = path, History(path.parent)
        self._stamp: Stamp = None
        self._parsed: dict[bytes, Row | None] = {}

    @property
    def has_changed(self) -> bool:
        """Since the last call of `rows`."""
        return self._stamp != self._current_stamp()

    def rows(self) -> list[Row]:
        stamp = self._current_stamp()
        rows = self._logged_rows() if self._history.path.exists() else _rows_without_log(self._path)
        self._stamp = stamp
        return rows

    def _current_stamp(self) -> Stamp:
        return file_stamp(self._history.path) or file_stamp(self._path)

    def _logged_rows(self) -> list[Row]:
        known, history = self._parsed, self._history
        self._parsed = {line: known.get(line) or history.parse(line) for line in history.lines()}
        return list(filter(None, self._parsed.values()))


def _rows_without_log(path: Path) -> list[Row]:
    """Runs of 0.1 and 0.2 have only the CSV file, and perhaps a second one with later rows."""
    spare = path.with_suffix(".waiting.csv")
    waiting = read_metrics(spare) if spare.exists() else []
    first = waiting[0]["iteration"] if waiting else math.inf
    return [row for row in read_metrics(path) if row["iteration"] < first] + waiting
