"""The grids of OpenSpiel's common board games, read from their observation tensors."""

import string
from typing import Any, NamedTuple

import numpy as np

from pymcts.games.grid import EMPTY, ActionCells, GridSpec


class _Layout(NamedTuple):
    planes: str
    """For each plane of the first seat's tensor, the letter of its pieces; "." if it has none."""
    pieces: tuple[str, str]
    columns: str = string.ascii_lowercase
    """Their names, as in the game's moves."""
    first_row: int = 1
    counts_upwards: bool = False
    """Whether the rows are numbered from the bottom."""
    is_upside_down: bool = False
    """Whether the tensor has the bottom row first."""


_LONGEST_SIDE = len(string.ascii_lowercase)
_FROM_ZERO: dict[str, Any] = {"columns": string.digits * 3, "first_row": 0}
_LAYOUTS = {
    "breakthrough": _Layout("bw.", ("b", "w"), counts_upwards=True),
    "checkers": _Layout("wWbB.", ("wW", "bB"), counts_upwards=True),
    "clobber": _Layout("ox.", ("o", "x"), counts_upwards=True),
    "connect_four": _Layout(
        "xo.", ("x", "o"), counts_upwards=True, is_upside_down=True, **_FROM_ZERO
    ),
    "gomoku": _Layout("bw.", ("b", "w"), **_FROM_ZERO),
    "hex": _Layout("oooo.xxxx", ("x", "o")),
    "mnk": _Layout(".ox", ("x", "o"), **_FROM_ZERO),
    "othello": _Layout(".xo", ("x", "o")),
    "tic_tac_toe": _Layout(".ox", ("x", "o"), **_FROM_ZERO),
}
# These parameters rearrange the planes, or add a move that fills the same cell as another does.
_VARIANTS = "egocentric_obs_tensor", "plain_obs_tensor", "swap"


class Board:
    def __init__(self, layout: _Layout, rows: int, columns: int, hexagonal: bool) -> None:
        self._layout = layout
        numbers = [str(layout.first_row + row) for row in range(rows)]
        self.grid = GridSpec(
            rows,
            columns,
            pieces=layout.pieces,
            hexagonal=hexagonal,
            row_names=numbers[::-1] if layout.counts_upwards else numbers,
            column_names=layout.columns[:columns],
        )

    def cells(self, state: Any) -> str:
        """`grid_cells` of a pyspiel.State."""
        planes = np.reshape(state.observation_tensor(0), (-1, self.grid.rows, self.grid.columns))
        cells = np.full(planes.shape[1:], EMPTY)
        for letter, plane in zip(self._layout.planes, planes, strict=True):
            if letter != EMPTY:
                cells[plane > 0] = letter
        return "".join((cells[::-1] if self._layout.is_upside_down else cells).flat)

    def action_cells(self, before: Any, after: Any) -> ActionCells:
        """The cells that the mover's piece has left and reached, between two pyspiel.States."""
        own = self.grid.pieces[before.current_player()]
        changes = list(enumerate(zip(self.cells(before), self.cells(after), strict=True)))
        left = [cell for cell, (old, new) in changes if old in own and new == EMPTY]
        filled = [cell for cell, (old, new) in changes if old == EMPTY and new in own]
        taken = [cell for cell, (old, new) in changes if old not in own and new in own]
        return next(iter(left), None), next(iter(filled or taken), None)


def board_of(game: Any) -> Board | None:
    """For a pyspiel.Game. None unless the layout of its tensor is known."""
    name, parameters = game.get_type().short_name, game.get_parameters()
    is_variant = any(map(parameters.get, _VARIANTS)) or parameters.get("dims", 2) != 2
    if name not in _LAYOUTS or is_variant:
        return None
    if name == "gomoku":  # Its planes are flat.
        rows = columns = parameters["size"]
    elif name == "hex":  # It states its shape the other way round.
        _, columns, rows = game.observation_tensor_shape()
    else:
        _, rows, columns = game.observation_tensor_shape()
    if max(rows, columns) > _LONGEST_SIDE:
        return None
    return Board(_LAYOUTS[name], rows, columns, hexagonal=name == "hex")
