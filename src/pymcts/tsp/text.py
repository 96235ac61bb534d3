"""Lines and numbers as people's editors and spreadsheets save them."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pymcts.errors import FileError
from pymcts.files import read_at_most
from pymcts.tsp.problem import MAX_CITIES, MAX_COORDINATE

MAX_FILE_MB = 2
MAX_NUMBER_LENGTH = 64


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?")


# By decimal mark. The other mark, a space or an apostrophe may group the thousands.
NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> FileError:
        return FileError(f"{self.path}, line {self.number}: {cause}")


class Cell(NamedTuple):
    line: Line
    text: str


def read_lines(path: Path) -> list[Line]:
    """The lines that are not blank, of which there is at least one."""
    text = _decode(read_at_most(path, MAX_FILE_MB))
    if "\0" in text:
        raise FileError(f"{path} is not text; unpack it, or save it as CSV")
    # Not splitlines(), which also breaks where editors do not, and so miscounts.
    texts = re.split(r"\r{0,2}\n|\r", re.sub("[\ufeff\u200b\x1a]", "", text))
    lines = [Line(path, number, text) for number, text in enumerate(texts, 1) if text.strip()]
    if not lines:
        raise FileError(f"{path} is empty")
    return lines


def is_number(text: str) -> bool:
    """NaN counts, so that its row is refused rather than taken for a heading."""
    patterns = (*NUMBERS.values(), NOT_FINITE)
    return len(text) <= MAX_NUMBER_LENGTH and any(each.fullmatch(text) for each in patterns)


def read_coordinates(
    pairs: Sequence[Sequence[Cell]], decimal: str | None, usual: str
) -> np.ndarray:
    """[cities, 2]. Without `decimal`, the numbers show their mark, or else it is one of `usual`."""
    if len(pairs) > MAX_CITIES:
        line = pairs[MAX_CITIES][0].line
        raise line.error(f"{len(pairs):,} cities are more than the limit of {MAX_CITIES:,}")
    cells = [cell for pair in pairs for cell in pair]
    for line, text in cells:
        if not text:
            raise line.error("a coordinate is missing")
        if not is_number(text) or NOT_FINITE.fullmatch(text):
            raise line.error(f"{text[:40]!r} is not a finite number")
    mark = decimal or _decimal_mark(cells, usual)
    return np.array([_value(cell, mark) for cell in cells]).reshape(-1, 2)


def _decimal_mark(cells: Sequence[Cell], usual: str) -> str:
    for cell in cells:
        marks = [mark for mark, pattern in NUMBERS.items() if pattern.fullmatch(cell.text)]
        if len(marks) == 1:
            return marks[0]
    # What is left with a mark looks like 1,234: a fraction in one country, thousands in another.
    marked = [(cell, mark) for cell in cells for mark in NUMBERS if mark in cell.text]
    for (line, text), mark in marked:
        everywhere = mark == "." and len(marked) == len(cells)
        if mark != marked[0][1] or not (mark in usual or everywhere):
            raise line.error(
                f"{text!r} may be a fraction or thousands; name the decimal mark with --decimal"
            )
    return marked[0][1] if marked else "."


def _value(cell: Cell, mark: str) -> float:
    if not NUMBERS[mark].fullmatch(cell.text):
        raise cell.line.error(f"{cell.text!r} does not fit the file's decimal mark, {mark!r}")
    digits = re.sub(rf"[^-+\deE{mark}]", "", cell.text.replace("\u2212", "-"))
    value = float(digits.replace(mark, "."))
    if abs(value) > MAX_COORDINATE:
        raise cell.line.error(f"{cell.text} is beyond the limit of {MAX_COORDINATE:g}")
    return value


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return content.decode("utf-32", errors="replace")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode()
    except UnicodeDecodeError:  # Digits are the same in every code page; only names can suffer.
        return content.decode("cp1252", errors="replace")
