"""Points as the Gomocup protocol writes them."""

import re

from pymcts.games import Game, GridSpec
from pymcts.games.registry import describe_game, is_builtin


def gomoku_grid(game: Game) -> GridSpec:
    if not is_builtin(game, "gomoku") or game.grid_spec is None:
        raise ValueError(f"the Gomocup protocol is for gomoku, not {describe_game(game)}")
    return game.grid_spec


def point_name(grid: GridSpec, cell: int) -> str:
    return f"{cell % grid.columns},{cell // grid.columns}"


def read_point(grid: GridSpec, text: str) -> int:
    """The cell that Gomocup calls `x,y`."""
    found = re.fullmatch(r" *([0-9]{1,9}) *, *([0-9]{1,9}) *", text)
    if not found or int(found[1]) >= grid.columns or int(found[2]) >= grid.rows:
        raise ValueError(f"{text!r:.60} is no point x,y of this board")
    return int(found[2]) * grid.columns + int(found[1])
