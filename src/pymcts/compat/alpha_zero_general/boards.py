"""Calls to the user's game, which keep boards safe from code that writes into them.

The original replays every line from the root and keeps no board, so a method that changes its
argument, or returns one buffer every time, often does no harm there. Here boards are kept. So the
user's code is given copies, and what it returns is copied before it is kept.
"""

import copy
import warnings
from typing import Any

import numpy as np

from pymcts.errors import GameError

MAX_MOVES = 10_000
"""A game still going after this many moves is a draw."""


def copied(board: Any) -> Any:
    if type(board) is np.ndarray and board.dtype.kind != "O":
        return board.copy()
    return copy.deepcopy(board)


def canonical(game: Any, board: Any, player: int) -> Any:
    return copied(game.getCanonicalForm(copied(board), player))


def played(game: Any, board: Any, player: int, action: int) -> tuple[Any, int]:
    """The next board and its mover."""
    board, player = game.getNextState(copied(board), player, action)
    return copied(board), player


def exchanges_sides(game: Any, board: Any) -> bool:
    """Whether the board's canonical form differs between the players. Tafl's does not."""
    first, second = (game.stringRepresentation(canonical(game, board, each)) for each in (1, -1))
    return bool(first != second)


def outcome(game: Any, board: Any, player: int, *, is_for_training: bool = False) -> Any:
    """The result for `player`, even if the board and its canonical form have different winners.

    Some of the original's games have that fault. If the canonical form exchanges the sides, then
    `getGameEnded` has ignored its player, and the canonical form's winner is the right one. If it
    does not, the board's winner is right, and the search, which sees only canonical forms, was
    misled. Its policies are then unfit for training.
    """
    result = game.getGameEnded(copied(board), player)
    if abs(result) != 1 or game.getGameEnded(canonical(game, board, player), 1) != -result:
        return result
    name = type(game).__name__
    if exchanges_sides(game, board):
        warnings.warn(
            f"{name}.getGameEnded ignores the player that it is given, so the original's Coach and "
            "Arena name the wrong winner. These name the right one, from the canonical form.",
            stacklevel=3,
        )
        return -result
    fault = (
        f"{name}.getCanonicalForm does not exchange the sides, so getGameEnded tells the search "
        "the wrong winner whenever player -1 is to move. Make it exchange them, or use pymcts's "
        "own search and trainer through GameAdapter"
    )
    if is_for_training:
        raise GameError(fault)
    warnings.warn(f"{fault}. The Arena's count is right.", stacklevel=3)
    return result
