"""A position as text, with colours and marks."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TypeAlias

from rich.text import Text

from pymcts._support.text import printable
from pymcts.games import CHANCE, Game, GridSpec
from pymcts.games.answers import read_action_cells, read_cells
from pymcts.games.game import stated_grid
from pymcts.games.grid import EMPTY, UNUSED, TextPosition, draw_grid, text_position
from pymcts.games.playthrough import Playthrough

_STYLES = {"dark": "bold red", "light": "bold yellow", None: "bold"}
_USUAL_SHADES = {"x": "dark", "b": "dark", "o": "light", "w": "light"}
_SAMPLED_GAMES = 3
_SAMPLED_MOVES = 60

_Trace: TypeAlias = tuple[TextPosition | None, TextPosition | None]


class Board(ABC):
    """A game's positions as text, in which cells can be coloured and moves can be marked."""

    cells: set[TextPosition]
    """Empty if the game has no board."""

    @staticmethod
    def of(game: Game) -> "Board":
        grid = stated_grid(game)
        return _GuessedBoard(game) if grid is None else _StatedBoard(game, grid)

    @abstractmethod
    def trace(self, line: Playthrough, action: int) -> _Trace:
        """The cell that an action leaves, and the one that it fills."""

    def shade(self, piece: str) -> str | None:
        """Whether that letter is a "dark" or a "light" piece; None for any other."""
        return _USUAL_SHADES.get(piece.lower())

    def is_plain(self, piece: str) -> bool:
        """Whether its shade says all, as it does for a stone but not for a king."""
        return self.shade(piece) is not None and piece not in "WB"

    def text(
        self,
        line: Playthrough,
        last: TextPosition | None = None,
        marks: Mapping[TextPosition, str] = {},
    ) -> Text:
        """The position in colour, with the `last` move's cell lit and `marks` written in."""
        text = Text(no_wrap=True)
        for row, content in enumerate(self._lines(line)):
            text.append("\n" if row else "")
            for column, char in enumerate(content):
                place = row, column
                if place in marks:
                    text.append(marks[place], "bold reverse cyan")
                elif place in self.cells:
                    style = "dim" if char == EMPTY else _STYLES[self.shade(char)]
                    text.append(char, style + " reverse" * (place == last))
                else:
                    text.append(char)
        return text

    def characters(self, line: Playthrough) -> dict[TextPosition, str]:
        """The text without its spaces."""
        return {
            (row, column): char
            for row, content in enumerate(self._lines(line))
            for column, char in enumerate(content)
            if char != " "
        }

    def _lines(self, line: Playthrough) -> list[str]:
        plain = Text.from_ansi(self._render(line)).plain
        return [printable(content.expandtabs()) for content in plain.splitlines()]

    def _render(self, line: Playthrough) -> str:
        return line.game.render(line.state)


class _StatedBoard(Board):
    def __init__(self, game: Game, grid: GridSpec) -> None:
        self._grid = grid
        cells = read_cells(game.grid_cells(game.initial_state()), grid)
        self.cells = {text_position(grid, n) for n, char in enumerate(cells) if char != UNUSED}

    def trace(self, line: Playthrough, action: int) -> _Trace:
        if line.mover == CHANCE:
            return None, None
        cells = read_action_cells(line.game.action_cells(line.state, action), self._grid)
        source, target = (None if n is None else text_position(self._grid, n) for n in cells)
        return source, target

    def shade(self, piece: str) -> str | None:
        """The first seat is dark, unless its letter is a light one, as in checkers."""
        first = self._grid.pieces[0][:1] if self._grid.pieces else ""
        shades = ("light", "dark") if super().shade(first) == "light" else ("dark", "light")
        seats = zip(self._grid.pieces, shades, strict=False)
        return next((shade for letters, shade in seats if piece in letters), None)

    def is_plain(self, piece: str) -> bool:
        return any(letters.startswith(piece) for letters in self._grid.pieces[:2])

    def _render(self, line: Playthrough) -> str:
        """The game's own `render` may add lines below the grid, such as the score."""
        grid = draw_grid(self._grid, read_cells(line.game.grid_cells(line.state), self._grid))
        own = super()._render(line)
        return own if own.startswith(grid) else grid


class _GuessedBoard(Board):
    """For a game that states no grid. Cells are where its `render` shows a dot in random games."""

    def __init__(self, game: Game) -> None:
        rng = random.Random(0)
        seen: set[tuple[TextPosition, str]] = set()
        for _ in range(_SAMPLED_GAMES):
            for line in Playthrough.start(game).at_random(rng, _SAMPLED_MOVES):
                seen.update(self.characters(line).items())
        # Whole rows and columns count, since some cells are never empty, as in Othello's centre.
        rows = {row for (row, _), char in seen if char == EMPTY}
        columns = {column for (_, column), char in seen if char == EMPTY}
        cells = {place for place, _ in seen if place[0] in rows and place[1] in columns}
        self.cells = cells if min(len(rows), len(columns)) > 1 else set()

    def trace(self, line: Playthrough, action: int) -> _Trace:
        old, new = self.characters(line), self.characters(line.after(action))
        changed = [cell for cell in self.cells if old.get(cell, " ") != new.get(cell, " ")]
        filled = [cell for cell in changed if old.get(cell) == EMPTY and cell in new]
        if len(filled) != 1:
            return None, None
        piece = new[filled[0]].lower()
        left = [c for c in changed if new.get(c) == EMPTY and old.get(c, "").lower() == piece]
        return left[0] if len(left) == 1 else None, filled[0]
