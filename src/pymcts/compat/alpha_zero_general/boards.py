"""Keeping boards safe from games and nets that write into them.

The original replays every line from the root and keeps no board, so a method that changes its
argument, or returns one buffer every time, often does no harm there. Here boards are kept. So the
user's code is given copies, and what it returns is copied before it is kept.
"""

import copy
import warnings
from typing import Any

import numpy as np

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


def outcome(game: Any, board: Any, player: int) -> Any:
    """`getGameEnded`, with a warning if the search would name the other winner."""
    result = game.getGameEnded(copied(board), player)
    if abs(result) == 1 and game.getGameEnded(canonical(game, board, player), 1) == -result:
        warnings.warn(
            f"{type(game).__name__}.getGameEnded(board, {player}) gave {result} at the end of a "
            f"game, but {-result} for the canonical form and player 1. The search asks the "
            "second, and Coach and Arena the first, so one of them has the wrong winner, as in "
            "the original. Make getGameEnded answer for the player that it is given, and "
            "getCanonicalForm exchange the sides.",
            stacklevel=3,
        )
    return result
