"""What TSPLIB and CSV files share: their lines, and coordinates with either decimal mark."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pymcts._support.numerals import NOT_FINITE, NUMBERS, mark_shown, parse_number
from pymcts._support.table import Line, split_lines
from pymcts._support.text import read_text
from pymcts.errors import FileError
from pymcts.tsp.problem import MAX_CITIES, MAX_COORDINATE

MAX_FILE_MB = 2
MAX_NUMBER_LENGTH = 64


class Cell(NamedTuple):
    line: Line
    text: str


def read_lines(path: Path) -> list[Line]:
    """The lines that are not blank, of which there is at least one."""
    text = read_text(path, MAX_FILE_MB)
    if "\0" in text:
        raise FileError(f"{path} is not text; unpack it, or save it as CSV")
    if not (lines := split_lines(text, path)):
        raise FileError(f"{path} is empty")
    return lines


def is_number(text: str) -> bool:
    """NaN counts, so that its row is refused rather than taken for a heading."""
    patterns = (*NUMBERS.values(), NOT_FINITE)
    return len(text) <= MAX_NUMBER_LENGTH and any(each.fullmatch(text) for each in patterns)


def read_coordinates(
    pairs: Sequence[Sequence[Cell]], decimal: str | None, usual: str, elsewhere: str | None = None
) -> np.ndarray:
    """Parses pairs of cells into [cities, 2].

    The decimal mark is `decimal`, or else the one that a coordinate shows. If none does, it is a
    mark of `usual` that they use, or lastly the mark seen `elsewhere` in the file.
    """
    if len(pairs) > MAX_CITIES:
        line = pairs[MAX_CITIES][0].line
        raise line.error(f"{len(pairs):,} cities are more than the limit of {MAX_CITIES:,}")
    cells = [cell for pair in pairs for cell in pair]
    for line, text in cells:
        if not text:
            raise line.error("a coordinate is missing")
        if not is_number(text) or NOT_FINITE.fullmatch(text):
            raise line.error(f"{text[:40]!r} is not a finite number")
    mark = decimal or _decimal_mark(cells, usual, elsewhere)
    return np.array([_value(cell, mark) for cell in cells]).reshape(-1, 2)


def check_degrees(pairs: Sequence[Sequence[Cell]], coordinates: np.ndarray, most: int) -> None:
    """Latitudes may reach `most`. Longitudes run from -180 to 180, or from 0 to 360."""
    for pair, angles in zip(pairs, coordinates, strict=True):
        for name, angle, limit in zip(("latitude", "longitude"), angles, (most, 360), strict=True):
            if abs(angle) > limit:
                raise pair[0].line.error(f"{name} {angle:.10g} is not from -{limit} to {limit}")


def _decimal_mark(cells: Sequence[Cell], usual: str, elsewhere: str | None) -> str:
    for cell in cells:
        if mark := mark_shown(cell.text):
            return mark
    # What is left with a mark looks like 1,234: a fraction in one country, thousands in another.
    marked = [(cell, mark) for cell in cells for mark in NUMBERS if mark in cell.text]
    for (line, text), mark in marked:
        if mark != marked[0][1] or mark not in usual:
            if elsewhere:
                return elsewhere
            raise line.error(
                f"{text!r} may be a fraction or thousands; name the decimal mark with --decimal"
            )
    return marked[0][1] if marked else "."


def _value(cell: Cell, mark: str) -> float:
    if (value := parse_number(cell.text, mark)) is None:
        raise cell.line.error(f"{cell.text!r} does not fit the file's decimal mark, {mark!r}")
    if abs(value) > MAX_COORDINATE:
        raise cell.line.error(f"{cell.text} is beyond the limit of {MAX_COORDINATE:g}")
    return value
