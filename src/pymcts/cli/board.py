"""Finds the board in a game's text rendering, so that moves can be marked on it for any game."""

import random
from collections.abc import Mapping
from typing import TypeAlias

from rich.text import Text

from pymcts._support.terminal import printable
from pymcts.arena import Playthrough
from pymcts.games import Game

Place: TypeAlias = tuple[int, int]
"""The line and the column of a character."""

EMPTY = "."
_STYLES = {"x": "bold red", "b": "bold red", "o": "bold yellow", "w": "bold yellow"}
_SAMPLED_GAMES = 3
_SAMPLED_MOVES = 60


class Board:
    """Cells are the places where a rendering shows a dot at times. Some games have none."""

    def __init__(self, game: Game) -> None:
        rng = random.Random(0)
        seen: set[tuple[Place, str]] = set()
        for _ in range(_SAMPLED_GAMES):
            for line in Playthrough.start(game).at_random(rng, _SAMPLED_MOVES):
                seen.update(characters(line).items())
        # Their rows and columns also take in cells that are never empty, as in Othello's centre.
        rows = {row for (row, _), char in seen if char == EMPTY}
        columns = {column for (_, column), char in seen if char == EMPTY}
        cells = {place for place, _ in seen if place[0] in rows and place[1] in columns}
        self.cells = cells if min(len(rows), len(columns)) > 1 else set()

    def trace(self, before: Playthrough, after: Playthrough) -> tuple[Place | None, Place | None]:
        """The cell that a move left, and the one that it filled, where there is just one."""
        old, new = characters(before), characters(after)
        changed = [cell for cell in self.cells if old.get(cell, " ") != new.get(cell, " ")]
        filled = [cell for cell in changed if old.get(cell) == EMPTY and cell in new]
        if len(filled) != 1:
            return None, None
        piece = new[filled[0]].lower()
        left = [c for c in changed if new.get(c) == EMPTY and old.get(c, "").lower() == piece]
        return left[0] if len(left) == 1 else None, filled[0]

    def text(
        self, line: Playthrough, last: Place | None = None, marks: Mapping[Place, str] = {}
    ) -> Text:
        """The position in colour, with the `last` move's cell lit and `marks` written in."""
        text = Text(no_wrap=True)
        for row, content in enumerate(_lines(line)):
            text.append("\n" if row else "")
            for column, char in enumerate(content):
                place = row, column
                if place in marks:
                    text.append(marks[place], "bold reverse cyan")
                elif place in self.cells:
                    style = "dim" if char == EMPTY else _STYLES.get(char.lower(), "bold")
                    text.append(char, style + " reverse" * (place == last))
                else:
                    text.append(char)
        return text


def characters(line: Playthrough) -> dict[Place, str]:
    """The rendering without its spaces."""
    return {
        (row, column): char
        for row, content in enumerate(_lines(line))
        for column, char in enumerate(content)
        if char != " "
    }


def _lines(line: Playthrough) -> list[str]:
    plain = Text.from_ansi(line.game.render(line.state)).plain
    return [printable(content.expandtabs()) for content in plain.splitlines()]
