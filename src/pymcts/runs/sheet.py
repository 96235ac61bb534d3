"""The text of metrics.csv, as pymcts writes it and as a spreadsheet saves it again."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pymcts._support.files import check_version
from pymcts._support.numerals import mark_shown, parse_number
from pymcts._support.table import Table, find_table, split_lines
from pymcts._support.text import read_text
from pymcts.errors import FileError

VERSION = 1
MAX_MB = 256
_ACCOUNTING = re.compile(r"\([\d.,]+\)|[\d.,]+-")  # may be a negative figure, or a note


class Layout(NamedTuple):
    columns: list[str]
    separator: str = ","
    decimal_mark: str = "."

    def lines(self, rows: Iterable[Mapping[str, float]], with_header: bool = False) -> bytes:
        """A missing figure is an empty cell, and one that has no column is left out."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.separator, lineterminator="\n")
        if with_header:
            writer.writerow(self.columns)
        for row in ({**each, "version": VERSION} for each in rows):
            figures = (str(row.get(name, "")).removesuffix(".0") for name in self.columns)
            writer.writerow(figure.replace(".", self.decimal_mark) for figure in figures)
        return text.getvalue().encode()


class Sheet(NamedTuple):
    layout: Layout
    rows: list[dict[str, float]]
    """In order of iteration, without their text and their version."""
    unread: list[str]
    """What else the file holds that may have been meant as a row or a figure."""


def read_sheet(path: Path) -> Sheet:
    text = read_text(path, MAX_MB)
    table = find_table(split_lines(text, path), lambda cells: "iteration" in map(str.lower, cells))
    if table is None:
        raise FileError(f"{path} is not a metrics file: no column is named 'iteration'")
    names, records = table.header.cells, table.rows
    columns = names if "iteration" in names else [name.lower() for name in names]
    # A kill can tear the last line. A whole one has its version, which follows the figures.
    may_be_torn = records and "version" in columns and not text.endswith(("\n", "\r"))
    if may_be_torn and not records[-1].cell(columns.index("version")).strip("\0"):
        records.pop()

    mark, rows, strays, texts = _decimal_mark(table), [], [], []
    for line, cells in records:
        numbers = [_number(cell, mark) for cell in cells]
        row = {name: x for name, x in zip(columns, numbers, strict=False) if name and x is not None}
        has_slipped = any(x is not None for x in numbers[len(columns) :])
        if "iteration" in row and row["iteration"].is_integer() and not has_slipped:
            rows.append(row)
            texts += [(n, x) for n, x in zip(columns, cells, strict=False) if x and n not in row]
        else:
            strays.append(repr(line.text[:40]))
    if strays and not rows:
        raise FileError(f"{path} is not a metrics file: {strays[0]} is not an iteration's figures")
    _check_version([row.pop("version", VERSION) for row in rows], path)

    figures = {name for row in rows for name in row}
    lost = [
        f"{cell!r:.40} under {name!r:.40}"
        for name, cell in texts
        if name in figures or _ACCOUNTING.fullmatch(cell)
    ]
    rows.sort(key=lambda row: row["iteration"])
    return Sheet(Layout(columns, table.separator, mark), rows, strays + lost)


def _decimal_mark(table: Table) -> str:
    """The mark that most numbers show. Where none does, semicolons go with commas."""
    cells = [cell for row in table.rows for cell in row.cells]
    if not any("," in cell for cell in cells):
        return "."
    shown = Counter(map(mark_shown, cells))
    if shown["."] == shown[","]:
        return "," if table.separator == ";" else "."
    return max(".,", key=shown.__getitem__)


def _number(text: str, mark: str) -> float | None:
    number = parse_number(text.removesuffix("%").rstrip(), mark)
    return number / 100 if number and text.endswith("%") else number


def _check_version(versions: Sequence[float], path: Path) -> None:
    """A newer release marks every row. A stray number in that column is only an edit."""
    if len(set(versions)) == 1 and (found := versions[0]) > VERSION:
        check_version(int(found) if found.is_integer() else found, VERSION, path)
