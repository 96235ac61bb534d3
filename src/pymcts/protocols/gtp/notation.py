"""Moves, numbers and results as GTP writes them."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from pymcts.games import CHANCE, Game
from pymcts.games.answers import read_action_cells
from pymcts.games.game import is_duel, stated_grid
from pymcts.games.go import black_lead, is_go
from pymcts.games.grid import cell_name
from pymcts.games.notation import move_names
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game, is_builtin

COLOURS = "black", "white"
PASS = "pass"

_LETTERS = "ABCDEFGHJKLMNOPQRSTUVWXYZ"  # GTP has no I.
_HEX_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"  # Hex programs do.


class Vertices:
    """A game's moves in GTP. A move that fills no cell, or moves a piece, goes by its own name."""

    def __init__(self, game: Game) -> None:
        grid, name = stated_grid(game), describe_game(game)
        if grid is None or not is_duel(game) or game.step_rewards:
            raise ValueError(
                f"GTP needs a zero-sum game for two that states its grid and has no step rewards, "
                f"which {name} is not"
            )
        letters = _HEX_LETTERS if grid.hexagonal else _LETTERS
        if grid.columns > len(letters):
            raise ValueError(f"GTP has letters for {len(letters)} columns, and {name} has more")
        # Go counts its rows from the bottom, but Othello and Hex from the top.
        numbers = [str(row + 1) for row in range(grid.rows)]
        numbers = numbers if grid.row_names[0] == "1" else numbers[::-1]
        self.grid = replace(grid, column_names=letters[: grid.columns], row_names=numbers)
        self._cells = {cell_name(self.grid, cell): cell for cell in range(grid.rows * grid.columns)}

    def name(self, line: Playthrough, action: int) -> str:
        return self._name(line, action, partial(move_names, line))

    def _name(self, line: Playthrough, action: int, own_names: Callable[[], dict[int, str]]) -> str:
        """`own_names` is called only if needed, since it names every legal move."""
        if line.mover == CHANCE:
            raise ValueError("GTP has no way to tell what chance does")
        source, target = read_action_cells(line.game.action_cells(line.state, action), self.grid)
        if source is not None or target is None:
            # A move that shares its name goes by number, without the "#" that starts a comment.
            return "".join(own_names()[action].removeprefix("#").split())
        return cell_name(self.grid, target)

    def action(self, line: Playthrough, vertex: str) -> int | None:
        """None if no legal move has that name."""
        own_names, wanted = cache(partial(move_names, line)), vertex.lower()
        found = [a for a in line.options() if self._name(line, a, own_names).lower() == wanted]
        if len(found) > 1:
            raise ValueError(f"{vertex} could be any of {len(found)} moves")
        return found[0] if found else None

    def cell(self, vertex: str) -> int | None:
        """None if the board has no such vertex."""
        return self._cells.get(vertex.upper())

    def go_action(self, vertex: str) -> int | None:
        """Legal or not. None if it is neither a vertex of the board nor a pass."""
        return len(self._cells) if vertex.lower() == PASS else self.cell(vertex)


def read_seat(colour: str) -> int:
    for seat, name in enumerate(COLOURS):
        if colour.lower() in (name, name[0]):
            return seat
    raise ValueError(f"syntax error: {colour!r:.40} is no colour")


def read_whole(word: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", word):
        raise ValueError(f"syntax error: {word!r:.40} is no whole number")
    return int(word)


def read_real(word: str) -> float:
    is_number = re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", word)
    if not (is_number and math.isfinite(float(word))):
        raise ValueError(f"syntax error: {word!r:.40} is no number")
    return float(word)


def result_text(line: Playthrough) -> str:
    """As in B+3.5. Go and Othello are counted, and any other game gives the winner's return."""
    game, lead = line.game, line.returns[0]
    if is_go(game):
        lead = black_lead(game, line.state)
    elif is_builtin(game, "othello") and lead:  # The winner gets the empty cells.
        cells = game.grid_cells(line.state)
        lead *= len(cells) - 2 * cells.count("O" if lead > 0 else "X")
    return lead_text(lead)


def lead_text(lead: float) -> str:
    """Of Black's lead in points."""
    return f"{'B' if lead > 0 else 'W'}+{abs(lead):.12g}" if lead else "0"
