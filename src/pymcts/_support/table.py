"""Tables as people save them: with any usual separator, empty rows, and titles above the header."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pymcts.errors import FileError

SEPARATORS = "\t;|,"  # The comma is last, since it also occurs in numbers.
TOP_ROWS = 50  # The header must be among these.


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> FileError:
        return FileError(f"{self.path}, line {self.number}: {cause}")


class Row(NamedTuple):
    line: Line
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Table(NamedTuple):
    separator: str
    titles: list[Row]
    header: Row
    rows: list[Row]


def split_lines(text: str, path: Path) -> list[Line]:
    """The lines that are not blank, without the invisible marks that some editors leave."""
    # splitlines() also breaks lines where editors do not, which would give wrong line numbers.
    texts = re.split(r"\r{0,2}\n|\r", re.sub("[\ufeff\u200b\x1a]", "", text))
    return [Line(path, number, text) for number, text in enumerate(texts, 1) if text.strip()]


def split_rows(lines: Sequence[Line], separator: str) -> Iterator[Row]:
    """The rows that are not empty. The separator " " stands for any run of blanks."""
    texts = (" ".join(line.text.split()) if separator == " " else line.text for line in lines)
    reader, start = csv.reader(texts, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            # A quoted cell may span lines, so one that is never closed swallows the rows after it.
            quotes = [line.text.count('"') for line in lines[start : reader.line_num]]
            if len(quotes) > 1 and quotes[0] % 2 and sum(quotes) % 2:
                raise lines[start].error("a quote is opened and never closed")
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(lines[start], cells)
            start = reader.line_num
    except csv.Error as error:
        raise lines[start].error(str(error)) from error


def find_table(
    lines: Sequence[Line], is_header: Callable[[list[str]], bool], separators: str = SEPARATORS
) -> Table | None:
    """Splits the lines at the first separator that yields a header. None if none does."""
    for separator in separators:
        fits = [is_header(row.cells) for row in islice(split_rows(lines, separator), TOP_ROWS)]
        if any(fits):
            # A title may mention the columns too, so of adjoining candidates the last is taken.
            place = [*fits, False].index(False, fits.index(True)) - 1
            rows = list(split_rows(lines, separator))
            header = rows[place]
            body = [row for row in rows[place:] if row.cells != header.cells]  # It may be repeated.
            return Table(separator, rows[:place], header, body)
    return None
