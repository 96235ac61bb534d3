"""A `Game` of alpha-zero-general as a `pymcts.Game`."""

import contextlib
import io
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import GameError
from pymcts.games.game import Game, Symmetry

_DRAW = 0.01  # There, 0 means unfinished, so a draw is some result below this.


@dataclass(frozen=True, eq=False, slots=True)
class _Turn:
    board: Any
    """Canonical: as the mover sees it."""
    seat: int
    result: float
    """For the mover."""


class GameAdapter(Game):
    """Lets pymcts's own search, trainer and arena use the game.

    The observation is the canonical board, with a first axis of 1 if it has two. So the torch
    module inside the usual wrapper serves as an evaluator.
    """

    def __init__(self, game: Any) -> None:
        if isinstance(game, type) or not hasattr(game, "getCanonicalForm"):
            raise TypeError(f"game must be an instance of a Game class, not {game!r}")
        self.game = game
        self.num_actions = int(game.getActionSize())
        start = _numbers(self.initial_state().board)
        self.observation_shape = (1, *start.shape) if start.ndim == 2 else start.shape
        self.symmetries = self._find_symmetries(start)

    def initial_state(self) -> _Turn:
        return self._turn(self.game.getInitBoard(), 1, 0)

    def next_state(self, state: _Turn, action: int) -> _Turn:
        board, player = self.game.getNextState(state.board, 1, action)
        return self._turn(board, player, state.seat if player == 1 else 1 - state.seat)

    def legal_actions(self, state: _Turn) -> list[int]:
        mask = [] if state.result else self.game.getValidMoves(state.board, 1)
        return [int(action) for action in np.flatnonzero(mask)]

    def player(self, state: _Turn) -> int:
        return state.seat

    def is_terminal(self, state: _Turn) -> bool:
        return state.result != 0

    def rewards(self, state: _Turn) -> tuple[float, float]:
        if abs(state.result) < _DRAW:
            return 0, 0
        return (-state.result, state.result) if state.seat else (state.result, -state.result)

    def observe(self, state: _Turn) -> NDArray[np.float32]:
        return _numbers(state.board).reshape(self.observation_shape)

    def key(self, state: _Turn) -> Hashable:
        return self.game.stringRepresentation(state.board), state.seat

    def render(self, state: _Turn) -> str:
        board = self.game.getCanonicalForm(state.board, -1 if state.seat else 1)
        if not hasattr(self.game, "display"):
            return str(board)
        with contextlib.redirect_stdout(io.StringIO()) as text:
            self.game.display(board)
        return text.getvalue().rstrip()

    def _turn(self, board: Any, player: int, seat: int) -> _Turn:
        board = self.game.getCanonicalForm(board, player)
        return _Turn(board, seat, float(self.game.getGameEnded(board, 1)))

    def _find_symmetries(self, start: NDArray[np.float32]) -> list[Symmetry]:
        """Those of `getSymmetries` that only move cells about, and keep the initial board."""
        cells = np.arange(math.prod(start.shape)).reshape(start.shape)
        try:
            images = self.game.getSymmetries(cells, list(range(self.num_actions)))
            found = [Symmetry(board, actions) for board, actions in images]
        except Exception:  # It needs a real board, so it is no plain rearrangement.
            return []
        return [each for each in found if np.array_equal(start.flat[each.observation], start.flat)]


def _numbers(board: Any) -> NDArray[np.float32]:
    """The usual wrapper calls `astype`, which some board classes define for it."""
    try:
        return np.asarray(board.astype(np.float32) if hasattr(board, "astype") else board, "f4")
    except (TypeError, ValueError):
        raise GameError(
            f"a {type(board).__name__} is no array of numbers: give it a method astype(dtype)"
        ) from None
