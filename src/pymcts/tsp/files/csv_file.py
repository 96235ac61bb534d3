"""Finding the cities in a CSV file. Where its columns are in doubt, the user has to name them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from pymcts._support.numerals import mark_shown
from pymcts._support.table import SEPARATORS, TOP_ROWS, Line, Row, Table, find_table, split_rows
from pymcts.tsp.files.coordinates import Cell, check_degrees, is_number, read_coordinates
from pymcts.tsp.problem import Problem

_SEPARATORS = SEPARATORS + " "
_COMMENTS = "# ", "//"
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_ADVICE = "say which two are the coordinates with --columns, or name them x and y, or lat and lon"

_NAMES = {
    "x": "x xcoord xcoordinate xpos east easting",
    "y": "y ycoord ycoordinate ypos north northing",
    "z": "z zcoord zcoordinate zpos",
    "latitude": "lat latitude latitud latitudine breitengrad",
    "longitude": "lon lng long longitude longitud longitudine längengrad laengengrad",
}
_AXIS_OF = {name: axis for axis, names in _NAMES.items() for name in names.split()}
_AXES = {"euclidean": ("x", "y"), "great-circle": ("latitude", "longitude")}


class _Layout(NamedTuple):
    separator: str
    cities: list[Row]
    width: int
    """No city has a number beyond this many cells."""
    columns: list[int]
    """Of the two coordinates, in the metric's order."""
    metric: str = "euclidean"


def parse_csv(lines: Sequence[Line], decimal: str | None, wanted: list[str] | None) -> Problem:
    """`wanted` has the user's names or numbers for the two columns, in lower case."""
    separator, cities, width, columns, metric = _layout(lines, wanted)
    for row in cities:
        if any(map(is_number, row.cells[width:])):
            raise row.line.error(f"{len(row.cells)} cells where {width} are expected")
        if _TOTAL.fullmatch(next(filter(None, row.cells))):
            raise row.line.error("this looks like a total and not a city; remove the row")
    pairs = [[Cell(row.line, row.cell(column)) for column in columns] for row in cities]
    labels = _labels(cities, columns)
    usual = _usual_marks(pairs, separator, metric)
    coordinates = read_coordinates(pairs, decimal, usual, _mark_of_table(cities, labels))
    if metric == "great-circle":
        check_degrees(pairs, coordinates, most=90)
    return Problem(coordinates, metric, name=lines[0].path.stem, labels=labels)


def _layout(lines: Sequence[Line], wanted: list[str] | None) -> _Layout:
    if wanted and not all(map(str.isdecimal, wanted)):
        table = _find(lines, lambda cells: set(wanted) <= set(map(str.lower, cells)))
        if table is None:
            raise lines[0].error(f"no header names both {wanted[0]!r} and {wanted[1]!r}")
        names = [cell.lower() for cell in table.header.cells]
        if sum(map(names.count, wanted)) > 2:
            raise table.header.line.error("two columns have that name; give --columns as numbers")
        return _below_header(table, list(map(names.index, wanted)))
    columns = [int(number) - 1 for number in wanted] if wanted else None
    if table := _find(lines, _names_axes):
        return _below_header(table, columns or _axis_columns(table.header))
    return _without_header(lines, columns)


def _without_comments(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if not line.text.lstrip().startswith(_COMMENTS)]


# Tables whose header names the coordinates


def _find(lines: Sequence[Line], is_header: Callable[[list[str]], bool]) -> Table | None:
    """The header may also be the comment just above the cities, as `numpy.savetxt` writes it."""
    data = _without_comments(lines)
    if (table := find_table(data, is_header, _SEPARATORS)) or not data or data[0] == lines[0]:
        return table
    comment = lines[lines.index(data[0]) - 1]
    header = comment._replace(text=comment.text.lstrip("#/ \t"))
    table = find_table([header, *data], is_header, _SEPARATORS)
    fits = table and table.rows and len(table.header.cells) == len(table.rows[0].cells)
    return table if fits else None


def _axes(cells: Sequence[str]) -> list[str | None]:
    """The axis that each cell names. Case, punctuation and units do not matter: "X-coord (km)"."""
    words = [re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell.lower())) for cell in cells]
    exact = [_AXIS_OF.get("".join(each)) for each in words]
    if _metric(exact):
        return exact
    # An axis may also be one word of a name, as in "stop_lat" or "Latitude deg".
    mentioned = [next(filter(None, map(_AXIS_OF.get, each)), None) for each in words]
    return [axis or other for axis, other in zip(exact, mentioned, strict=True)]


def _metric(axes: Sequence[str | None]) -> str | None:
    return next((metric for metric, pair in _AXES.items() if set(pair) <= set(axes)), None)


def _names_axes(cells: list[str]) -> bool:
    is_sentence = "and" in map(str.lower, cells)  # "X and Y of the depots", split at its spaces
    return not (is_sentence or any(map(is_number, cells))) and _metric(_axes(cells)) is not None


def _axis_columns(header: Row) -> list[int]:
    axes = _axes(header.cells)
    pair = _AXES[str(_metric(axes))]
    for axis in pair:
        if axes.count(axis) > 1:
            raise header.line.error(f"more than one column is {axis}; choose two with --columns")
    if "z" in axes:
        raise header.line.error(
            "there is a z column, and cities must lie in a plane; choose two with --columns"
        )
    return list(map(axes.index, pair))


def _below_header(table: Table, columns: list[int]) -> _Layout:
    separator, titles, header, cities = table
    if not cities:
        raise header.line.error("found no row with two coordinates")
    for row in titles:
        if all(is_number(row.cell(column)) for column in columns):
            raise row.line.error("this may be a city, but it is above the header")
    width = _filled_width(header)
    # Split at spaces, a name such as "City name" would shift the columns after it.
    if separator == " " and min(columns) > 1 and all(len(row.cells) < width for row in cities):
        raise header.line.error(
            "the header has more words than the rows have cells; write each name as one word"
        )
    axes = _axes([header.cell(column) for column in columns])
    if (metric := _metric(axes)) == "great-circle":
        columns = [columns[axes.index(axis)] for axis in _AXES[metric]]
    return _Layout(separator, cities, width, columns, metric or "euclidean")


# Tables without such a header


def _without_header(lines: Sequence[Line], given: list[int] | None) -> _Layout:
    data = _without_comments(lines)
    separator = max(_SEPARATORS, key=lambda each: _separator_score(data, each))
    rows = list(split_rows(data, separator))
    first = next((index for index, row in enumerate(rows) if _count_numbers(row) >= 2), None)
    if first is None:
        raise lines[-1].error("found no row with two coordinates")
    titles, cities = rows[:first], rows[first:]
    columns = given or _numeric_columns(cities)
    for title in titles:
        _check_title(title, cities, columns, separator, may_be_header=given is not None)
    top = cities[0]
    if cities[1:] and top.cells == [str(number) for number in range(len(top.cells))]:
        raise top.line.error(
            f"{top.line.text.strip()[:40]!r} may be a city, or the header that pandas writes; "
            "put a header that names x and y above a city, or in place of pandas' own"
        )
    width = Counter(map(_filled_width, cities)).most_common(1)[0][0]
    return _Layout(separator, cities, width, columns)


def _separator_score(lines: Sequence[Line], separator: str) -> tuple[int, bool, float]:
    """Commas and spaces lose a tie, since they can cut numbers out of a cell by accident."""
    rows = list(islice(split_rows(lines, separator), TOP_ROWS))
    counts = list(map(_count_numbers, rows))
    share = sum(counts) / max(sum(map(_filled_width, rows)), 1)
    return sum(count >= 2 for count in counts), separator not in ", ", share


def _numeric_columns(cities: Sequence[Row]) -> list[int]:
    """The only two columns of numbers, apart from a first one that counts the rows."""
    counts = Counter(i for row in cities for i, cell in enumerate(row.cells) if is_number(cell))
    columns = sorted(column for column, count in counts.items() if 2 * count >= len(cities))
    error = cities[0].line.error
    if _has_zero_diagonal(cities):
        raise error(f"this looks like a distance matrix; if it holds cities, {_ADVICE}")
    if len(columns) == 3 and _counts_rows(cities, columns[0]):
        del columns[0]
    if len(columns) != 2:
        raise error(f"{len(columns)} columns hold numbers; {_ADVICE}")
    for column in columns:
        if len(cities) > 2 and _counts_rows(cities, column):
            raise error(f"column {column + 1} counts the rows, unlike a coordinate; {_ADVICE}")
    return columns


def _counts_rows(rows: Sequence[Row], column: int) -> bool:
    cells = [row.cell(column) for row in rows]
    return any(cells == [str(i + first) for i in range(len(rows))] for first in (0, 1))


def _has_zero_diagonal(rows: Sequence[Row]) -> bool:
    """Counted from the right, since a distance matrix may begin with a column of names."""
    size = len(rows)
    return size > 2 and all(
        (width := _filled_width(row)) >= size
        and re.fullmatch(r"0([.,]0*)?(e.0+)?", row.cells[width - size + index])
        for index, row in enumerate(rows)
    )


def _check_title(
    title: Row, cities: Sequence[Row], columns: list[int], separator: str, may_be_header: bool
) -> None:
    """Refuses a row above the cities that may be a faulty city, or a header of other columns."""
    first, text = cities[0], repr(title.line.text.strip()[:40])
    is_sentence = separator == " " and len(title.cells) > len(first.cells)
    if is_sentence or title.cells == [str(len(cities))]:
        return
    x, y = map(title.cell, columns)
    # An empty row below it would set "A,," apart as a title.
    spacing = cities[1].line.number - first.line.number if cities[1:] else 1
    adjoins = first.line.number - title.line.number <= spacing
    if is_number(x) or is_number(y) or (adjoins and x == y and len(title.cells) > max(columns)):
        raise title.line.error(
            f"{text} may be a title, or a city without two coordinates; put '# ' before a title, "
            "or add a header that names x and y"
        )
    if x and y and not may_be_header:
        raise title.line.error(
            f"{text} names no two axes; put '# ' before a title, or else {_ADVICE}"
        )


def _count_numbers(row: Row) -> int:
    return sum(map(is_number, row.cells))


def _filled_width(row: Row) -> int:
    """Without the empty cells that a spreadsheet adds at the end."""
    return max(index for index, cell in enumerate(row.cells, 1) if cell)


# Labels and decimal marks


def _labels(cities: Sequence[Row], columns: list[int]) -> list[str] | None:
    """The first column of text, or else any first column that is no coordinate."""
    others = [column for column in range(len(cities[0].cells)) if column not in columns]
    filled = [column for column in others if all(row.cell(column) for row in cities)]
    text = [column for column in filled if not is_number(cities[0].cell(column))]
    best = text or [column for column in filled if column < min(columns)]
    return [row.cell(best[0]) for row in cities] if best else None


def _mark_of_table(cities: Sequence[Row], labels: Sequence[str] | None) -> str | None:
    """The decimal mark that all columns agree on. A label such as 3.1 is not a fraction."""
    cells = {cell for row in cities for cell in row.cells} - set(labels or ())
    marks = {mark_shown(cell) for cell in cells if is_number(cell)} - {None}
    return marks.pop() if len(marks) == 1 else None


def _usual_marks(pairs: Sequence[Sequence[Cell]], separator: str, metric: str) -> str:
    """The marks that make a fraction of 1.234 or 1,234, where no number shows the decimal mark."""
    if metric == "great-circle":
        return ".,"  # No angle is in the thousands.
    texts = [cell.text.lstrip("-") for pair in pairs for cell in pair]
    # Whoever writes the fraction 1.2 as 1.200 does not write 950 without decimals.
    padded = any(re.fullmatch(r"\d+[.,]\d\d0", text) for text in texts)
    if separator != "," and padded and any(re.fullmatch(r"\d{3}", text) for text in texts):
        return ""
    return "," if separator == ";" else "."
