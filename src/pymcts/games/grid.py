"""The board that a game states, and how it is drawn as text."""

import string
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Final, TypeAlias

from pymcts._support.arguments import flag, whole

EMPTY: Final = "."
UNUSED: Final = " "

_LONGEST_SIDE = 1000

ActionCells: TypeAlias = tuple[int | None, int | None]
"""The cell that an action takes a piece from, and the cell that it puts one on."""
TextPosition: TypeAlias = tuple[int, int]
"""The line and the column of a character in a drawing."""


@dataclass(frozen=True)
class GridSpec:
    """A game's board. Its cells are numbered `row * columns + column`, from the top left."""

    rows: int
    columns: int
    _: KW_ONLY
    pieces: Sequence[str] = ("X", "O")
    """For each seat, a letter for each kind of piece: `("wW", "bB")` for men and kings."""
    neutral: str = ""
    """The letters of pieces that belong to no seat, such as walls."""
    hexagonal: bool = False
    """Whether each row lies half a cell to the right of the one above, as in Hex."""
    row_names: Sequence[str] = ()
    """From the top. By default 1, 2, 3 and so on."""
    column_names: str = ""
    """A character for each column. By default a, b, c and so on."""

    def __post_init__(self) -> None:
        rows = whole("rows", self.rows, 1, _LONGEST_SIDE)
        columns = whole("columns", self.columns, 1, _LONGEST_SIDE)
        numbers = tuple(str(row + 1) for row in range(rows))
        fields = {
            "rows": rows,
            "columns": columns,
            "pieces": _texts("pieces", self.pieces),
            "neutral": _text("neutral", self.neutral),
            "hexagonal": flag("hexagonal", self.hexagonal),
            "row_names": _texts("row_names", self.row_names) or numbers,
            "column_names": _text("column_names", self.column_names)
            or string.ascii_letters[:columns],
        }
        vars(self).update(fields)
        if len(self.row_names) != rows:
            raise ValueError(f"row_names must name {rows} rows, not {len(self.row_names)}")
        if len(self.column_names) != columns:
            raise ValueError(f"column_names must hold a character for each of {columns} columns")
        if len(set(characters := cell_characters(self))) < len(characters):
            raise ValueError("every kind of piece needs a letter of its own, and not '.' or ' '")


def cell_characters(grid: GridSpec) -> str:
    """Everything that a cell may show."""
    return "".join([EMPTY, UNUSED, *grid.pieces, grid.neutral])


def cell_name(grid: GridSpec, cell: int) -> str:
    row, column = divmod(cell, grid.columns)
    return grid.column_names[column] + grid.row_names[row]


def draw_grid(grid: GridSpec, cells: str) -> str:
    """The cells with spaces between them, and the names of the rows and columns."""
    margins, width = _margins(grid), grid.columns
    lines = [
        name.rjust(margins[row]) + _spaced(cells[row * width : (row + 1) * width])
        for row, name in enumerate(grid.row_names)
    ]
    if _names_on_top(grid):
        return "\n".join([" " * margins[0] + _spaced(grid.column_names), *lines])
    return "\n".join([*lines, " " * margins[-1] + _spaced(grid.column_names)])


def text_position(grid: GridSpec, cell: int) -> TextPosition:
    """Where `draw_grid` puts a cell."""
    row, column = divmod(cell, grid.columns)
    return row + _names_on_top(grid), _margins(grid)[row] + 2 * column + 1


def _names_on_top(grid: GridSpec) -> bool:
    """The columns are named at the edge where the rows start counting."""
    return grid.row_names[0] == "1"


def _margins(grid: GridSpec) -> list[int]:
    """For each row, the width of all that is left of its cells."""
    longest = max(map(len, grid.row_names))
    names = max(longest, 2) if longest else 0
    return [names + (row if grid.hexagonal else 0) for row in range(grid.rows)]


def _spaced(characters: str) -> str:
    return " " + " ".join(characters)


def _texts(name: str, given: object) -> tuple[str, ...]:
    if not isinstance(given, Sequence):
        raise TypeError(f"{name} must be a sequence of strings, not {given!r}")
    return tuple(_text(f"each of {name}", each) for each in given)


def _text(name: str, given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"{name} must be a string, not {given!r}")
    if not given.isprintable():
        raise ValueError(f"{name} must be printable, not {given!r}")
    return given
