"""Splitting a CSV file into rows of cells, whatever its delimiter."""

import csv
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pymcts.tsp.header import AXES, metric_of, roles_of
from pymcts.tsp.text import Line, is_number

DELIMITERS = "\t;|, "  # A space stands for any run of blanks.
SAMPLE_LINES = 50
COMMENTS = "# ", "//"


class Row(NamedTuple):
    line: Line
    cells: list[str]  # without empty ones at the end
    width: int  # with them

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def numbers(self) -> int:
        return sum(map(is_number, self.cells))


def find_delimiter(lines: Sequence[Line]) -> str:
    return max(DELIMITERS, key=lambda each: _fit(lines[:SAMPLE_LINES], each))


def split_rows(lines: Sequence[Line], delimiter: str) -> list[Row]:
    """Without empty rows and comments. A quoted cell may run over several lines."""
    texts = (" ".join(line.text.split()) if delimiter == " " else line.text for line in lines)
    reader = csv.reader((f"{text} " for text in texts), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            row = Row(lines[start], [cell.strip() for cell in cells], len(cells))
            if reader.line_num > start + 1 and row.line.text.count('"') % 2:
                _check_quote_closes(lines[start : reader.line_num])
            start = reader.line_num
            while row.cells and not row.cells[-1]:
                row.cells.pop()
            if row.cells:
                rows.append(row)
    except csv.Error as error:
        raise lines[start].error(str(error)) from error
    return _without_comments(rows)


def _without_comments(rows: list[Row]) -> list[Row]:
    """One that names the columns of the first row is a header, as `numpy.savetxt` writes it."""
    kept = [row for row in rows if not row.line.text.lstrip().startswith(COMMENTS)]
    if not kept or not kept[0].numbers() or not (first := rows.index(kept[0])):
        return kept
    cells = rows[first - 1].cells
    header = rows[first - 1]._replace(cells=cells[-len(kept[0].cells) :])
    # Split at spaces, the comment's mark is a cell of its own.
    fits = len(cells) - (cells[0] in ("#", "//")) <= len(header.cells) == len(kept[0].cells)
    return [header, *kept] if fits and metric_of(roles_of(header.cells)) else kept


def _check_quote_closes(lines: Sequence[Line]) -> None:
    """A stray quote would swallow the cities after it."""
    if sum(line.text.count('"') for line in lines) % 2:
        raise lines[0].error("a quote is opened and never closed")


def _fit(lines: Sequence[Line], delimiter: str) -> tuple[bool, int, bool, float]:
    """How well a delimiter splits the lines, the strongest evidence first.

    Commas and spaces also occur inside cells, where they can cut out numbers by accident.
    """
    rows = split_rows(lines, delimiter)
    headed = delimiter != " " and any(_heads(*pair) for pair in pairwise(rows))
    counts = [row.numbers() for row in rows]
    share = sum(counts) / max(sum(len(row.cells) for row in rows), 1)
    return headed, sum(count >= 2 for count in counts), delimiter not in ", ", share


def _heads(header: Row, row: Row) -> bool:
    """Whether `header` names two axes, and `row` has numbers below them."""
    roles = roles_of(header.cells)
    metric = metric_of(roles)
    return metric is not None and all(
        is_number(row.cell(roles.index(axis))) for axis in AXES[metric]
    )
