"""A position as text. If the game states its grid, pieces are coloured and moves can be marked."""

from collections.abc import Mapping

from rich.text import Text

from pymcts._support.text import printable
from pymcts.games import CHANCE, GridSpec
from pymcts.games.answers import read_action_cells, read_cells
from pymcts.games.game import hides_information, stated_grid
from pymcts.games.grid import EMPTY, UNUSED, ActionCells, draw_grid, text_position
from pymcts.games.playthrough import Playthrough

_STYLES = {"dark": "bold red", "light": "bold yellow", None: "bold"}


def position_text(
    line: Playthrough, last: int | None = None, marks: Mapping[int, str] = {}
) -> Text:
    """The cell `last` is highlighted, and each cell in `marks` shows that character instead."""
    rendered = Text.from_ansi(line.game.render(line.state)).plain
    if (grid := stated_grid(line.game)) is None:
        return Text("\n", no_wrap=True).join(_safe_rows(rendered))
    cells = read_cells(line.game.grid_cells(line.state), grid)
    # A game's own `render` may add lines below the grid, such as the score.
    plain = draw_grid(grid, cells)
    below = rendered.removeprefix(plain) if rendered.startswith(plain) else ""
    marked = "".join(marks.get(cell, letter) for cell, letter in enumerate(cells))
    rows = _safe_rows(draw_grid(grid, marked) + below)
    for cell, letter in enumerate(cells):
        if cell in marks:
            style = "bold reverse cyan"
        elif letter == UNUSED:
            continue
        else:
            style = "dim" if letter == EMPTY else _STYLES[shade(grid, letter)]
            style += " reverse" if cell == last else ""
        row, column = text_position(grid, cell)
        rows[row].stylize(style, column, column + 1)
    return Text("\n", no_wrap=True).join(rows)


def seat_text(
    line: Playthrough, seat: int, last: int | None = None, marks: Mapping[int, str] = {}
) -> Text:
    """As much of the position as that seat may see."""
    if not hides_information(line.game):
        return position_text(line, last, marks)
    known = Text.from_ansi(line.game.render_information(line.state, seat)).plain
    return Text("\n").join(_safe_rows(known))


def _safe_rows(text: str) -> list[Text]:
    return [Text(printable(row.expandtabs())) for row in text.splitlines()]


def action_cells(line: Playthrough, action: int) -> ActionCells:
    """The cell that an action leaves, and the one that it fills. None without a grid."""
    if line.mover == CHANCE or (grid := stated_grid(line.game)) is None:
        return None, None
    return read_action_cells(line.game.action_cells(line.state, action), grid)


def shade(grid: GridSpec, letter: str) -> str | None:
    """Whether a piece is "dark" or "light". None unless it belongs to one of the first two seats.

    The first seat is dark, unless its letter is W or O, as White's is in checkers, or it has
    White's pieces of chess.
    """
    first_is_light = bool(grid.pieces) and grid.pieces[0].startswith((*"wWoO", "PNBRQK"))
    shades = ("light", "dark") if first_is_light else ("dark", "light")
    return next(
        (each for own, each in zip(grid.pieces, shades, strict=False) if letter in own), None
    )


def needs_letter(grid: GridSpec, letter: str) -> bool:
    """Whether its shade alone does not identify a piece, as with a king or a wall."""
    return not any(own.startswith(letter) for own in grid.pieces[:2])
