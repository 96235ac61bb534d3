"""Where each action's origin and target lie in the observation, for a net that shares weights.

`action_cells` states them on the grid, and only for legal actions. The observation may show that
grid turned or mirrored for each seat. So both are read from seeded random games.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np

from pymcts.games.answers import read_action_cells, read_cells
from pymcts.games.game import CHANCE, Game, stated_grid
from pymcts.games.grid import EMPTY, UNUSED, ActionCells, GridSpec
from pymcts.games.playthrough import Playthrough

MoveTable: TypeAlias = list[list[int]]
"""For each action: its kind, origin and target, or nothing if it has no cells or was never seen.
Moves of one kind go equally far in one direction, and promote alike."""

_VERIFIED_POSITIONS = 300
_PATIENCE = 3000  # positions without a new action
_MOST_POSITIONS = 30_000
_LONGEST_GAME = 500
_LEAST_AGREEMENT = 0.98  # In chess, castling shares its action with a rook's move.


def moves_pieces(game: Game) -> bool:
    """Whether each action takes a piece from one fixed cell of the observation to another."""
    return _views(game) is not None


def move_table(game: Game) -> MoveTable:
    if (views := _views(game)) is None:
        raise ValueError(
            "net.policy_head = 'moves' needs a game whose action_cells give each action an origin "
            "and a target, which are the same cells of the observation in every position"
        )
    found: dict[int, ActionCells] = {}
    last_news = 0
    for number, line in enumerate(islice(_positions(game), _MOST_POSITIONS)):
        for action in set(map(int, game.legal_actions(line.state))) - found.keys():
            found[action], last_news = _cells(line, action, views), number
        if number > last_news + _PATIENCE:
            break
    return _table(found, game.num_actions, game.observation_shape[2])


def _table(found: dict[int, ActionCells], actions: int, width: int) -> MoveTable:
    table: MoveTable = [[] for _ in range(actions)]
    kinds: dict[object, int] = {}
    earlier: Counter[ActionCells] = Counter()
    for action, (origin, target) in sorted(found.items()):
        if cells := [cell for cell in (origin, target) if cell is not None]:
            step = np.subtract(divmod(cells[-1], width), divmod(cells[0], width)).tolist()
            kind = *step, origin is None, target is None, earlier[origin, target]
            table[action] = [kinds.setdefault(kind, len(kinds)), cells[0], cells[-1]]
            earlier[origin, target] += 1
    return table


def _views(game: Game) -> dict[int | None, list[int]] | None:
    """For each seat, the observation's cell for each of the grid's, if the game `moves_pieces`."""
    if (grid := stated_grid(game)) is None or len(game.observation_shape) != 3:
        return None
    lines, views = list(islice(_positions(game), _VERIFIED_POSITIONS)), {}
    for seat in {line.mover for line in lines}:
        own = [line for line in lines if line.mover == seat]
        forms = _forms(grid, game.observation_shape[1:])
        if len(fitting := [form for form in forms if _shows_pieces(own, grid, form)]) != 1:
            return None
        views[seat] = fitting[0]
    seen: dict[int, Counter[ActionCells]] = defaultdict(Counter)
    for line in lines:
        for action in line.options():
            seen[action][_cells(line, action, views)] += 1
    agreeing = sum(max(each.values()) for each in seen.values())
    is_fixed = agreeing >= _LEAST_AGREEMENT * sum(each.total() for each in seen.values())
    is_moved = any(None not in cells for each in seen.values() for cells in each)
    return views if is_fixed and is_moved else None


def _forms(grid: GridSpec, board: tuple[int, ...]) -> list[list[int]]:
    """The distinct ways to turn and mirror a board of that shape onto the grid."""
    cells = np.arange(board[0] * board[1]).reshape(board)
    turned = (np.rot90(each, turns) for each in (cells, cells.T) for turns in range(4))
    forms = {tuple(x.ravel().tolist()) for x in turned if x.shape == (grid.rows, grid.columns)}
    return sorted(map(list, forms))


def _shows_pieces(lines: list[Playthrough], grid: GridSpec, form: list[int]) -> bool:
    """Whether, read in that form, the planes of a cell always tell what stands on it."""
    meanings: dict[bytes, str] = {}
    for line in lines:
        planes = np.reshape(line.game.observe(line.state), (-1, len(form))).T[form]
        letters = read_cells(line.game.grid_cells(line.state), grid).replace(UNUSED, EMPTY)
        for look, letter in zip(planes, letters, strict=True):
            if meanings.setdefault(look.tobytes(), letter) != letter:
                return False
    return True


def _cells(line: Playthrough, action: int, views: dict[int | None, list[int]]) -> ActionCells:
    grid, view = line.game.grid_spec, views.get(line.mover)
    if grid is None or view is None:
        return None, None
    stated = read_action_cells(line.game.action_cells(line.state, action), grid)
    origin, target = (None if cell is None else view[cell] for cell in stated)
    return origin, target


def _positions(game: Game) -> Iterator[Playthrough]:
    """Those of random games in which a seat moves."""
    rng = random.Random(0)
    for _ in range(_MOST_POSITIONS):
        lines = Playthrough.start(game).at_random(rng, _LONGEST_GAME)
        yield from (line for line in lines if line.mover != CHANCE)
