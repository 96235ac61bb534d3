"""Capture Go, the game of docs/tutorial.md: place stones in turn, and the first to capture wins.

pymcts train examples/capture_go.py --minutes 2
"""

import numpy as np

import pymcts

SIZE = 6
CELLS = np.arange(SIZE * SIZE).reshape(SIZE, SIZE)
PLANES = np.arange(3 * SIZE * SIZE).reshape(3, SIZE, SIZE)
NEIGHBOURS = [
    [r * SIZE + c for r, c in np.ndindex(SIZE, SIZE) if abs(r - row) + abs(c - column) == 1]
    for row, column in np.ndindex(SIZE, SIZE)
]
STONES = "XO"


def is_captured(board, start):
    """Whether the chain of stones at `start` touches no empty cell."""
    chain = [start]
    for cell in chain:  # It grows as stones are found.
        for near in NEIGHBOURS[cell]:
            if board[near] == ".":
                return False
            if board[near] == board[start] and near not in chain:
                chain.append(near)
    return True


def eight_ways(array):
    """Its last two axes in every turn and reflection."""
    turns = [np.rot90(array, times, axes=(-2, -1)) for times in range(4)]
    return turns + [each[..., ::-1] for each in turns]


class CaptureGo(pymcts.Game):
    """A state is (the board as a string, the seat to move, the winner or None)."""

    num_actions = SIZE * SIZE
    observation_shape = (3, SIZE, SIZE)
    grid_spec = pymcts.GridSpec(SIZE, SIZE)
    symmetries = tuple(map(pymcts.Symmetry, eight_ways(PLANES), eight_ways(CELLS)))

    def initial_state(self):
        return "." * SIZE * SIZE, 0, None

    def legal_actions(self, state):
        return [cell for cell, stone in enumerate(state[0]) if stone == "."]

    def next_state(self, state, action):
        board, mover, _ = state
        other = 1 - mover
        board = board[:action] + STONES[mover] + board[action + 1 :]
        touched = [cell for cell in NEIGHBOURS[action] if board[cell] == STONES[other]]
        if any(is_captured(board, cell) for cell in touched):
            return board, other, mover
        return board, other, other if is_captured(board, action) else None

    def player(self, state):
        return state[1]

    def is_terminal(self, state):
        return state[2] is not None

    def rewards(self, state):
        return {None: (0, 0), 0: (1, -1), 1: (-1, 1)}[state[2]]

    def observe(self, state):
        """The mover's stones, the opponent's, and the empty cells."""
        board, mover, _ = state
        cells = np.array(list(board)).reshape(SIZE, SIZE)
        return np.stack([cells == STONES[mover], cells == STONES[1 - mover], cells == "."])

    def grid_cells(self, state):
        return state[0]
