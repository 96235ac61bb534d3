"""Where Go's handicap stones go. A point is `size * row + column`, from the top left."""

import math
from collections.abc import Container

from pymcts.games import Game
from pymcts.games.go_setup import GO_STONES, go_position
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough

_MOST_SHARE = 1 / 3  # of the board. GTP lets an engine stop where more stones would not help.


def fixed_points(size: int, stones: int) -> list[int]:
    """GTP's fixed placement."""
    if not 2 <= stones <= _most_fixed(size):
        raise ValueError("invalid number of stones")
    low = 3 if size >= 13 else 2
    middle, high = size // 2, size - 1 - low
    corners = [(high, low), (low, high), (low, low), (high, high)]
    sides = [(middle, low), (middle, high), (high, middle), (low, middle)]
    has_centre = stones > 4 and stones % 2
    points = (corners + sides)[: stones - has_centre] + [(middle, middle)] * has_centre
    return [size * row + column for row, column in points]


def free_points(size: int, stones: int) -> list[int]:
    """The fixed placement as far as it goes, and then each stone where there is most room."""
    if not 2 <= stones < size * size:
        raise ValueError("invalid number of stones")
    points = fixed_points(size, min(stones, _most_fixed(size))) if _most_fixed(size) else []

    def room(point: int) -> float:
        row, column = place = divmod(point, size)
        to_edge = min(row, column, size - 1 - row, size - 1 - column)
        return min([1.5 * to_edge + 0.5, *(math.dist(place, divmod(p, size)) for p in points)])

    while len(points) < min(stones, int(_MOST_SHARE * size * size)):
        points.append(max(range(size * size), key=room))
    return points


def with_handicap(game: Game, points: Container[int | None]) -> Playthrough:
    """A game that begins with Black's stones on those points, which must leave one empty."""
    cells = (GO_STONES[0] if point in points else EMPTY for point in range(game.num_actions - 1))
    position = go_position(game, "".join(cells))
    assert position is not None
    return position


def _most_fixed(size: int) -> int:
    return 0 if size < 7 else 9 if size % 2 and size > 7 else 4
