"""Finding the cities in a CSV file, whatever its delimiter, header and further columns."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pymcts._support.text import mark_shown
from pymcts.tsp.files.text import Cell, Line, check_degrees, is_number, read_coordinates
from pymcts.tsp.problem import Problem

DELIMITERS = "\t;|, "  # A space stands for any run of blanks.
SAMPLE_LINES = 50  # The delimiter and the header are looked for in this many lines.
COMMENTS = "# ", "//"
TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)

# The role of a column, and the names that a header may give it.
ROLES = {
    "x": "x xcoord xcoordinate xpos east easting",
    "y": "y ycoord ycoordinate ypos north northing",
    "z": "z zcoord zcoordinate zpos",
    "latitude": "lat latitude latitud latitudine breitengrad",
    "longitude": "lon lng long longitude longitud longitudine längengrad laengengrad",
    "label": "id index no nr number node name city label stop",
    "quantity": "demand population weight cost price distance dist from to time year zip",
}
ROLE_OF = {word: role for role, words in ROLES.items() for word in words.split()}
AXES = {"euclidean": ("x", "y"), "great-circle": ("latitude", "longitude")}

Roles = list[str | None]


class Row(NamedTuple):
    line: Line
    cells: list[str]  # without any empty cells at the end
    width: int  # the number of cells, including those

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def numbers(self) -> int:
        return sum(map(is_number, self.cells))


def parse_table(lines: Sequence[Line], decimal: str | None) -> Problem:
    delimiter = max(DELIMITERS, key=lambda each: _fit(lines[:SAMPLE_LINES], each))
    rows = _split_rows(lines, delimiter)
    header, body = _split_header(rows)
    if not body:
        raise lines[-1].error("found no row with two coordinates")
    if header and (named := _named_axes(header)):
        metric, columns = named
        if delimiter == " ":
            _check_alignment(header, body, columns)
    else:
        metric, columns = "euclidean", _numeric_columns(header, body)
        # Rows above the cities may be cities with a fault. Those above a header are surely titles,
        # and so are lines with more words than a city has cells.
        above = [header] if header and not header.numbers() else rows[: len(rows) - len(body)]
        above = [row for row in above if delimiter != " " or len(row.cells) <= len(body[0].cells)]
        _check_titles(above, header, body, columns)
        _check_unnamed_axes(header, body, columns)
    _check_rows(header, body)
    pairs = [[Cell(row.line, row.cell(column)) for column in columns] for row in body]
    labels = _labels(body, columns)
    usual = _usual_marks(pairs, delimiter, metric)
    coordinates = read_coordinates(pairs, decimal, usual, _mark_of_table(body, labels))
    if metric == "great-circle":
        check_degrees(pairs, coordinates, most=90)
    return Problem(coordinates, metric, name=lines[0].path.stem, labels=labels)


# Splitting lines into cells


def _fit(lines: Sequence[Line], delimiter: str) -> tuple[bool, int, bool, float]:
    """A score of how well a delimiter splits the lines, with the strongest evidence first.

    Commas and spaces also occur inside cells, where they can cut out numbers by accident.
    """
    rows = _split_rows(lines, delimiter)
    headed = delimiter != " " and any(_is_header_of(*pair) for pair in pairwise(rows))
    counts = [row.numbers() for row in rows]
    share = sum(counts) / max(sum(len(row.cells) for row in rows), 1)
    return headed, sum(count >= 2 for count in counts), delimiter not in ", ", share


def _is_header_of(header: Row, row: Row) -> bool:
    """Whether `header` names two axes, and `row` has numbers below them."""
    roles = _roles(header.cells)
    metric = _metric(roles)
    return metric is not None and all(
        is_number(row.cell(roles.index(axis))) for axis in AXES[metric]
    )


def _split_rows(lines: Sequence[Line], delimiter: str) -> list[Row]:
    """Drops empty rows and comments. A quoted cell may run over several lines."""
    texts = (" ".join(line.text.split()) if delimiter == " " else line.text for line in lines)
    reader = csv.reader((f"{text} " for text in texts), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            row = Row(lines[start], [cell.strip() for cell in cells], len(cells))
            quotes = [line.text.count('"') for line in lines[start : reader.line_num]]
            if len(quotes) > 1 and quotes[0] % 2 and sum(quotes) % 2:
                raise row.line.error("a quote is opened and never closed")
            start = reader.line_num
            while row.cells and not row.cells[-1]:
                row.cells.pop()
            if row.cells:
                rows.append(row)
    except csv.Error as error:
        raise lines[start].error(str(error)) from error
    return _without_comments(rows)


def _without_comments(rows: list[Row]) -> list[Row]:
    """Keeps a comment that names the columns below it: `numpy.savetxt` writes its header so."""
    kept = [row for row in rows if not row.line.text.lstrip().startswith(COMMENTS)]
    if not kept or not kept[0].numbers() or not (first := rows.index(kept[0])):
        return kept
    cells = rows[first - 1].cells
    header = rows[first - 1]._replace(cells=cells[-len(kept[0].cells) :])
    # Split at spaces, the comment's mark is a cell of its own.
    fits = len(cells) - (cells[0] in ("#", "//")) <= len(header.cells) == len(kept[0].cells)
    return [header, *kept] if fits and _metric(_roles(header.cells)) else kept


# Finding the header, the coordinates and the labels


def _split_header(rows: list[Row]) -> tuple[Row | None, list[Row]]:
    """The header, if any, and the cities. Titles come before either."""
    named = None  # The last, since a title may mention the axes too.
    for index, row in enumerate(rows[:SAMPLE_LINES]):
        if not row.numbers() and _metric(_roles(row.cells)):
            named = index
        elif row.numbers() >= 2 and (named is not None or 2 * row.numbers() >= len(row.cells)):
            break
    if named is not None:
        return rows[named], [row for row in rows[named + 1 :] if row.cells != rows[named].cells]
    start = next((index for index, row in enumerate(rows) if row.numbers() >= 2), len(rows))
    if 0 < start < len(rows) and len(rows[start - 1].cells) == len(rows[start].cells):
        return rows[start - 1], rows[start:]
    return None, rows[start:]


def _roles(cells: Sequence[str]) -> Roles:
    """The role of each column. Case, punctuation and units do not matter: "X-coord (km)" is x."""
    # This is a title that was split at its spaces, such as "X and Y of the depots".
    if "and" in map(str.lower, cells):
        return [None] * len(cells)
    words = [re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell.lower())) for cell in cells]
    roles = [ROLE_OF.get("".join(each)) for each in words]
    if _metric(roles):
        return roles
    # An axis may be one word of a name, as in "stop_lat", "Latitude deg" or "pos_x". In a cell
    # with spaces, x and y do not count, since they may be words of a title.
    for index, cell in enumerate(cells):
        axes = AXES["great-circle"] + (() if " " in cell else AXES["euclidean"])
        mentioned = (role for role in map(ROLE_OF.get, words[index]) if role in axes)
        roles[index] = roles[index] or next(mentioned, None)
    return roles


def _metric(roles: Roles) -> str | None:
    return next((metric for metric, axes in AXES.items() if set(axes) <= set(roles)), None)


def _named_axes(header: Row) -> tuple[str, list[int]] | None:
    roles = _roles(header.cells)
    if (metric := _metric(roles)) is None:
        return None
    for axis in AXES[metric]:
        if roles.count(axis) > 1:
            raise header.line.error(f"more than one column is {axis}")
    if "z" in roles:
        raise header.line.error("there is a z column, and cities must lie in a plane")
    return metric, [roles.index(axis) for axis in AXES[metric]]


def _numeric_columns(header: Row | None, body: Sequence[Row]) -> list[int]:
    """The two columns of coordinates, where no header names them."""
    counts = Counter(i for row in body for i, cell in enumerate(row.cells) if is_number(cell))
    columns = sorted(column for column, count in counts.items() if 2 * count >= len(body))
    if _is_matrix(body):
        raise body[0].line.error(
            "this looks like a distance matrix, and the network needs coordinates; "
            "if these are coordinates, add a header that names x and y"
        )
    if len(columns) == 3:
        labelled = header and _roles(header.cells)[columns[0] :][:1] == ["label"]
        if labelled or _counts_rows(body, columns[0]):
            del columns[0]
    if len(columns) != 2:
        raise body[0].line.error(
            f"{len(columns)} columns hold numbers; add a header that names two of them x and y"
        )
    return columns


def _counts_rows(body: Sequence[Row], column: int) -> bool:
    numbers = [row.cell(column) for row in body]
    return any(numbers == [str(i + first) for i in range(len(body))] for first in (0, 1))


def _is_matrix(body: Sequence[Row]) -> bool:
    size = len(body)
    return size > 2 and all(
        len(row.cells) >= size and re.fullmatch(r"0([.,]0*)?(e.0+)?", row.cells[index - size])
        for index, row in enumerate(body)
    )


def _labels(body: Sequence[Row], columns: list[int]) -> list[str] | None:
    """The first column of text, or else any first column that is no coordinate."""
    others = [column for column in range(len(body[0].cells)) if column not in columns]
    filled = [column for column in others if all(row.cell(column) for row in body)]
    text = [column for column in filled if not is_number(body[0].cell(column))]
    best = text or [column for column in filled if column < min(columns)]
    return [row.cell(best[0]) for row in body] if best else None


def _mark_of_table(body: Sequence[Row], labels: Sequence[str] | None) -> str | None:
    """The decimal mark that all columns agree on. A label such as 3.1 is not a fraction."""
    cells = {cell for row in body for cell in row.cells} - set(labels or ())
    marks = {mark_shown(cell) for cell in cells if is_number(cell)} - {None}
    return marks.pop() if len(marks) == 1 else None


def _usual_marks(pairs: Sequence[Sequence[Cell]], delimiter: str, metric: str) -> str:
    """The marks that make a fraction of 1.234 or 1,234, where no number shows the decimal mark."""
    if metric == "great-circle":
        return ".,"  # No angle is in the thousands.
    texts = [cell.text.lstrip("-") for pair in pairs for cell in pair]
    # Whoever writes the fraction 1.2 as 1.200 does not write 950 without decimals.
    padded = any(re.fullmatch(r"\d+[.,]\d\d0", text) for text in texts)
    if delimiter != "," and padded and any(re.fullmatch(r"\d{3}", text) for text in texts):
        return ""
    return "," if delimiter == ";" else "."


# Refusing what could be misread


def _check_alignment(header: Row, body: Sequence[Row], columns: list[int]) -> None:
    """Split at spaces, a name such as "City name" would shift the axes after it."""
    if min(columns) > 1 and all(len(row.cells) < len(header.cells) for row in body):
        raise header.line.error(
            "the header has more words than the rows have cells; write each name as one word"
        )


def _check_titles(
    above: list[Row], header: Row | None, body: list[Row], columns: list[int]
) -> None:
    """Refuses a title that may be a faulty city, and a first city that may be a header."""
    first = body[0]
    spacing = body[1].line.number - first.line.number if body[1:] else 1
    for row in above:
        x, y = map(row.cell, columns)
        states_the_count = row.cells == [str(len(body))]
        # As in "A,," or "A,NA,NA". A blank row below would set it apart as a title.
        adjoins = first.line.number - row.line.number <= spacing
        lacks_both = adjoins and x == y and row.width > max(columns)
        if (is_number(x) or is_number(y) or lacks_both) and not states_the_count:
            raise row.line.error(
                f"{row.line.text.strip()[:40]!r} may be a title, or a city without two "
                "coordinates; put '# ' before a title, or add a header that names x and y"
            )
    if not header and body[1:] and first.cells == [str(i) for i in range(len(first.cells))]:
        raise first.line.error(
            f"{first.line.text.strip()[:40]!r} may be a city, or the header that pandas writes; "
            "put a header that names x and y above a city, or in place of pandas' own"
        )


def _check_unnamed_axes(header: Row | None, body: Sequence[Row], columns: list[int]) -> None:
    """Two columns of numbers are x and y, unless the header or the numbers say otherwise."""
    advice = "name two columns x and y, or lat and lon"
    if header:
        roles = dict(enumerate(_roles(header.cells)))
        if {roles.get(column) for column in columns} in ({"x", "z"}, {"y", "z"}):
            return
        for column, role in roles.items():
            name = repr(header.cell(column)[:40])
            if role in AXES["euclidean"] + AXES["great-circle"]:
                raise header.line.error(f"{name} is one axis, and the other is missing; {advice}")
            if role and column in columns:
                raise header.line.error(f"{name} is not a coordinate; {advice}")
    for column in columns:
        if len(body) > 2 and _counts_rows(body, column):
            doubt = f"column {column + 1} counts the rows, so it may be no coordinate"
            raise body[0].line.error(f"{doubt}; {advice}")


def _check_rows(header: Row | None, body: Sequence[Row]) -> None:
    widths = Counter(len(row.cells) for row in body)
    width = len(header.cells) if header else widths.most_common(1)[0][0]
    for row in body:
        if any(map(is_number, row.cells[width:])):
            raise row.line.error(f"{len(row.cells)} cells where {width} are expected")
        if TOTAL.fullmatch(next(filter(None, row.cells))):
            raise row.line.error("this looks like a total and not a city; remove the row")
