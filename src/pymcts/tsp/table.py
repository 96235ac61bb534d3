"""Coordinates in a CSV file, whatever its delimiter, heading and further columns."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pymcts.tsp.header import AXES, metric_of, roles_of
from pymcts.tsp.problem import Problem
from pymcts.tsp.text import Cell, Line, is_number, read_coordinates

DELIMITERS = "\t;|, "  # A space stands for any run of blanks.
SAMPLE_LINES = 50
COMMENTS = "# ", "//"


class _Row(NamedTuple):
    line: Line
    cells: list[str]  # without empty ones at the end

    def __call__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def numbers(self) -> int:
        return sum(map(is_number, self.cells))


def parse_table(lines: Sequence[Line], decimal: str | None) -> Problem:
    delimiter = max(DELIMITERS, key=lambda each: _fit(lines[:SAMPLE_LINES], each))
    rows = _rows(lines, delimiter)
    header, body = _split_header(rows)
    if not body:
        raise lines[-1].error("found no row with two coordinates")
    if header and (named := _named_axes(header)):
        metric, columns = named
    else:
        metric, columns = "euclidean", _numeric_columns(header, body)
        # What stands above a header is a title, and so is a longer line of words.
        titled = header is not None and not header.numbers()
        above = [] if titled else rows[: len(rows) - len(body)]
        above = [row for row in above if delimiter != " " or len(row.cells) <= len(body[0].cells)]
        body = _faulty_cities(above, len(body), columns) + body
    _check_rows(header, body)
    pairs = [[Cell(row.line, row(column)) for column in columns] for row in body]
    coordinates = read_coordinates(pairs, decimal, usual="," if delimiter == ";" else ".")
    for row, (latitude, _) in zip(body, coordinates, strict=True):
        if metric == "great-circle" and abs(latitude) > 90:
            raise row.line.error(f"latitude {latitude:g} is not from -90 to 90")
    return Problem(coordinates, metric, name=lines[0].path.stem, labels=_labels(body, columns))


def _rows(lines: Sequence[Line], delimiter: str) -> list[_Row]:
    """Without empty rows and comments. A quoted cell may run over several lines."""
    texts = (" ".join(line.text.split()) if delimiter == " " else line.text for line in lines)
    reader = csv.reader((f"{text} " for text in texts), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            row = _Row(lines[start], [cell.strip() for cell in cells])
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


def _without_comments(rows: list[_Row]) -> list[_Row]:
    """One that names the columns of the first row is a header, as `numpy.savetxt` writes it."""
    kept = [row for row in rows if not row.line.text.lstrip().startswith(COMMENTS)]
    if not kept or not kept[0].numbers() or not (first := rows.index(kept[0])):
        return kept
    line, cells = rows[first - 1]
    header = _Row(line, cells[-len(kept[0].cells) :])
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
    rows = _rows(lines, delimiter)
    headed = delimiter != " " and any(_heads(*pair) for pair in pairwise(rows))
    counts = [row.numbers() for row in rows]
    share = sum(counts) / max(sum(len(row.cells) for row in rows), 1)
    return headed, sum(count >= 2 for count in counts), delimiter not in ", ", share


def _heads(header: _Row, row: _Row) -> bool:
    """Whether `header` names two axes, and `row` has numbers below them."""
    roles = roles_of(header.cells)
    metric = metric_of(roles)
    return metric is not None and all(is_number(row(roles.index(axis))) for axis in AXES[metric])


def _split_header(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """The header, if any, and the cities. Titles come before either."""
    named = None  # The last, since a title may mention the axes too.
    for index, row in enumerate(rows[:SAMPLE_LINES]):
        if not row.numbers() and metric_of(roles_of(row.cells)):
            named = index
        elif row.numbers() >= 2 and (named is not None or 2 * row.numbers() >= len(row.cells)):
            break
    if named is not None:
        return rows[named], [row for row in rows[named + 1 :] if row.cells != rows[named].cells]
    start = next((index for index, row in enumerate(rows) if row.numbers() >= 2), len(rows))
    if 0 < start < len(rows) and len(rows[start - 1].cells) == len(rows[start].cells):
        return rows[start - 1], rows[start:]
    return None, rows[start:]


def _named_axes(header: _Row) -> tuple[str, list[int]] | None:
    roles = roles_of(header.cells)
    if (metric := metric_of(roles)) is None:
        return None
    for axis in AXES[metric]:
        if roles.count(axis) > 1:
            raise header.line.error(f"more than one column is {axis}")
    if "z" in roles:
        raise header.line.error("there is a z column, and cities must lie in a plane")
    return metric, [roles.index(axis) for axis in AXES[metric]]


def _numeric_columns(header: _Row | None, body: Sequence[_Row]) -> list[int]:
    """The two columns of coordinates, where no header names them."""
    counts = Counter(i for row in body for i, cell in enumerate(row.cells) if is_number(cell))
    columns = sorted(column for column, count in counts.items() if 2 * count >= len(body))
    if _is_matrix(body):
        raise body[0].line.error("this is a distance matrix, and the network needs coordinates")
    if len(columns) == 3:
        numbers = [row(columns[0]) for row in body]
        counting = any(numbers == [str(i + first) for i in range(len(body))] for first in (0, 1))
        if counting or (header and roles_of(header.cells)[columns[0] :][:1] == ["label"]):
            del columns[0]
    if len(columns) != 2:
        raise body[0].line.error(
            f"{len(columns)} columns hold numbers; add a header that names two of them x and y"
        )
    return columns


def _is_matrix(body: Sequence[_Row]) -> bool:
    size = len(body)
    return size > 2 and all(
        len(row.cells) >= size and re.fullmatch(r"0([.,]0*)?(e.0+)?", row.cells[index - size])
        for index, row in enumerate(body)
    )


def _faulty_cities(above: list[_Row], count: int, columns: list[int]) -> list[_Row]:
    """A first city with one bad coordinate must be reported, not dropped as a title."""
    faulty = [row for row in above if any(is_number(row(column)) for column in columns)]
    return [row for row in faulty if row.cells != [str(count)]]  # That says how many follow.


def _check_rows(header: _Row | None, body: Sequence[_Row]) -> None:
    widths = Counter(len(row.cells) for row in body)
    width = len(header.cells) if header else widths.most_common(1)[0][0]
    for row in body:
        if any(map(is_number, row.cells[width:])):
            raise row.line.error(f"{len(row.cells)} cells where {width} are expected")
    if re.fullmatch(r"(grand )?total:?|sum:?", body[-1].cells[0].lower()):
        raise body[-1].line.error("this looks like a total and not a city; remove the row")


def _labels(body: Sequence[_Row], columns: list[int]) -> list[str] | None:
    """The first column of text, or else any first column that is no coordinate."""
    others = [column for column in range(len(body[0].cells)) if column not in columns]
    filled = [column for column in others if all(row(column) for row in body)]
    text = [column for column in filled if not is_number(body[0](column))]
    best = text or [column for column in filled if column < min(columns)]
    return [row(best[0]) for row in body] if best else None
