"""The original's `Board`, and a `Game` that runs a board's own methods."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pymcts.games import Game

Board: TypeAlias = Any


def copy_board(board: Board, moves: Iterable[int] = ()) -> Board:
    """A copy of `board`, with the moves played."""
    # These two hold only numbers, so shallow copies will do, and save most of a deep copy's cost.
    flat = {id(part): copy.copy(part) for part in (board.states, board.availables)}
    board = copy.deepcopy(board, flat)
    for move in moves:
        board.do_move(move)
    return board


def same_position(first: Board, second: Board) -> bool:
    names = "width", "height", "n_in_row", "states", "current_player", "last_move"
    return (
        type(first) is type(second)
        and all(getattr(first, name, None) == getattr(second, name, None) for name in names)
        and list(first.availables) == list(second.availables)
    )


def result_for(player: int, winner: int) -> int:
    return 0 if winner == -1 else 1 if winner == player else -1


@dataclass(frozen=True, eq=False, slots=True)
class BoardState:
    board: Board
    seat: int
    """Changes with every move, as the original's sign does, whoever the board says is next."""
    result: int | None = None
    """For the mover, once the game is over."""


class PythonRules(Game):
    """For a board that the native Gomoku cannot replace. Each state holds a copy of it."""

    def __init__(self, board: Board, *, with_planes: bool) -> None:
        self._start = BoardState(copy_board(board), 0)
        self.num_actions = board.width * board.height
        self.observation_shape = np.shape(board.current_state()) if with_planes else (0,)

    def initial_state(self) -> BoardState:
        return self._start

    def next_state(self, state: BoardState, action: int) -> BoardState:
        board = copy_board(state.board, [action])
        ended, winner = board.game_end()
        result = result_for(board.get_current_player(), winner) if ended else None
        return BoardState(board, 1 - state.seat, result)

    def legal_actions(self, state: BoardState) -> Any:
        return state.board.availables

    def player(self, state: BoardState) -> int:
        return state.seat

    def is_terminal(self, state: BoardState) -> bool:
        return state.result is not None

    def rewards(self, state: BoardState) -> tuple[int, int]:
        result = state.result or 0
        return (-result, result) if state.seat else (result, -result)

    def observe(self, state: BoardState) -> Any:
        return state.board.current_state()
