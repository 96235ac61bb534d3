"""A `Game` of alpha-zero-general as a `pymcts.Game`, with the symmetries that it lists."""

import contextlib
import io
import logging
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.compat.alpha_zero_general.boards import canonical, copied, exchanges_sides
from pymcts.compat.alpha_zero_general.symmetries import (
    find_symmetries,
)
from pymcts.errors import GameError
from pymcts.games import CHANCE, Game
from pymcts.games.generators import seeded_globals

log = logging.getLogger(__name__)
_START_DRAWS = 256
_TINY = 0.01  # A result below this is a draw, whatever sign it has for either player.


@dataclass(frozen=True, eq=False, slots=True)
class _State:
    board: Any
    """Canonical: as the mover sees it."""
    seat: int
    """`CHANCE` until a random initial board has been drawn."""
    moves: int
    result: float | None
    """For the mover, once the game is over."""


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
        self._starts = [
            (self._state(board, 1, seat=0, moves=0), share)
            for board, share in _initial_boards(game)
        ]
        shape = _numbers(self._starts[0][0].board).shape
        self.observation_shape = (1, *shape) if len(shape) == 2 else shape
        self.symmetries = find_symmetries(game, self, [start for start, _ in self._starts], shape)

    def initial_state(self) -> _State:
        first = self._starts[0][0]
        return _State(copied(first.board), 0 if len(self._starts) == 1 else CHANCE, 0, first.result)

    def chance_outcomes(self, state: _State) -> list[tuple[int, float]]:
        return [(number, share) for number, (_, share) in enumerate(self._starts)]

    def next_state(self, state: _State, action: int) -> _State:
        if state.seat == CHANCE:
            return self._starts[action][0]
        board, player = self.game.getNextState(copied(state.board), 1, action)
        seat = state.seat if player == 1 else 1 - state.seat
        return self._state(board, player, seat, state.moves + 1)

    def legal_actions(self, state: _State) -> list[int]:
        mask = [] if self.is_terminal(state) else self.game.getValidMoves(copied(state.board), 1)
        return [int(action) for action in np.flatnonzero(mask)]

    def player(self, state: _State) -> int:
        return state.seat

    def is_terminal(self, state: _State) -> bool:
        return state.result is not None

    def rewards(self, state: _State) -> tuple[float, float]:
        if not state.result:
            return 0, 0
        return (-state.result, state.result) if state.seat else (state.result, -state.result)

    def observe(self, state: _State) -> NDArray[np.float32]:
        return _numbers(state.board).reshape(self.observation_shape)

    def key(self, state: _State) -> Hashable:
        # An object may hold a clock that its string leaves out, as Tafl's board does.
        clock = None if isinstance(state.board, np.ndarray) else state.moves
        return self.game.stringRepresentation(state.board), state.seat, clock

    def render(self, state: _State) -> str:
        board = canonical(self.game, state.board, -1 if state.seat == 1 else 1)
        if not hasattr(self.game, "display"):
            printable = str(board) != object.__repr__(board)
            return str(board if printable else _numbers(board))
        with contextlib.redirect_stdout(io.StringIO()) as text:
            self.game.display(board)
        return text.getvalue().rstrip()

    def _state(self, board: Any, player: int, seat: int, moves: int) -> _State:
        board = copied(self.game.getCanonicalForm(board, player))
        over = self.game.getGameEnded(copied(board), 1) != 0
        return _State(board, seat, moves, self._result(board, seat) if over else None)

    def _result(self, board: Any, seat: int) -> float:
        """For the mover. In the original, 0 means unfinished, so a draw is some other number."""
        game, opposite = self.game, canonical(self.game, board, -1)
        # Where the canonical form keeps the sides, as in Tafl, seat 1 is still player -1.
        is_exchanged = exchanges_sides(game, board)
        player = -1 if seat and not is_exchanged else 1
        result: float = np.asarray(game.getGameEnded(copied(board), player), float).item()
        if abs(result) == 1:
            return result
        # One side's margin is the other's loss, whereas a draw is the same for both.
        theirs = game.getGameEnded(opposite, 1 if is_exchanged else -player)
        return result if abs(result) >= _TINY and theirs == -result else 0


def _initial_boards(game: Any) -> list[tuple[Any, float]]:
    """The boards that `getInitBoard` gives, each with its share of the draws."""
    with seeded_globals(0):  # So that every worker and resumed run draws the same boards.
        draws = [copied(game.getInitBoard()) for _ in range(_START_DRAWS)]
    keys = [game.stringRepresentation(board) for board in draws]
    boards, counts = dict(zip(keys, draws, strict=True)), Counter(keys)
    if len(boards) > 1:
        actions = game.getActionSize()
        images = game.getSymmetries(copied(draws[0]), [1 / actions] * actions)
        # Boards that are all images of the first, as Santorini's two are, count as one start.
        if boards.keys() <= {keys[0], *(game.stringRepresentation(each) for each, _ in images)}:
            return [(draws[0], 1.0)]
        log.warning(
            "%s.getInitBoard is random, so chance opens each game with one of the %d boards "
            "that %d calls gave.",
            type(game).__name__,
            len(boards),
            _START_DRAWS,
        )
    return [(boards[key], count / _START_DRAWS) for key, count in counts.items()]


def _numbers(board: Any) -> NDArray[np.float32]:
    """The usual wrapper calls `astype`, which some board classes define for it."""
    try:
        return np.array(board.astype(np.float32) if hasattr(board, "astype") else board, "f4")
    except (TypeError, ValueError):
        raise GameError(
            f"a {type(board).__name__} is no array of numbers: give it a method astype(dtype)"
        ) from None
