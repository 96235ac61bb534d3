"""Hex in Python; hex.cpp is the same game as a plug-in.

    pymcts train examples/hex.py:Hex:size=5

X joins the top row to the bottom row, and O joins the left column to the right.
"""

from typing import NamedTuple

import numpy as np

import pymcts

EMPTY = 2  # other cells hold a seat
NEIGHBOURS = ((-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0))


class Position(NamedTuple):
    cells: bytes
    player: int
    over: bool


class Hex(pymcts.Game):
    def __init__(self, size=7):
        if size not in range(2, 14):
            raise ValueError(f"size must be a whole number from 2 to 13, not {size!r}")
        self.size = size
        self.num_actions = size * size
        self.observation_shape = (3, size, size)
        entries = np.arange(3 * size * size).reshape(self.observation_shape)
        half_turn = entries[:, ::-1, ::-1]
        self.symmetries = [pymcts.Symmetry(half_turn, half_turn[0])]
        self.grid_spec = pymcts.GridSpec(size, size, hexagonal=True)

    def initial_state(self):
        return Position(bytes([EMPTY]) * self.num_actions, player=0, over=False)

    def next_state(self, state, action):
        cells = bytearray(state.cells)
        cells[action] = state.player
        return Position(bytes(cells), 1 - state.player, self.joins_sides(cells, action))

    def legal_actions(self, state):
        return [cell for cell, owner in enumerate(state.cells) if owner == EMPTY]

    def player(self, state):
        return state.player

    def is_terminal(self, state):
        return state.over

    def rewards(self, state):
        if not state.over:
            return 0, 0
        return (-1, 1) if state.player == 0 else (1, -1)

    def observe(self, state):
        """The mover's stones, the opponent's, and which way the mover plays."""
        cells = np.frombuffer(state.cells, np.uint8).reshape(self.size, self.size)
        planes = np.empty(self.observation_shape, np.float32)
        planes[0] = cells == state.player
        planes[1] = cells == 1 - state.player
        planes[2] = state.player
        return planes

    def grid_cells(self, state):
        return "".join("XO."[owner] for owner in state.cells)

    def joins_sides(self, cells, start):
        """Whether the group of stones around `start` touches both of its owner's sides."""
        size, owner = self.size, cells[start]
        group = [divmod(start, size)]
        for row, column in group:  # grows as stones are found
            for down, right in NEIGHBOURS:
                r, c = row + down, column + right
                on_board = 0 <= r < size and 0 <= c < size
                if on_board and cells[r * size + c] == owner and (r, c) not in group:
                    group.append((r, c))
        return {0, size - 1} <= {stone[owner] for stone in group}  # rows for X, columns for O
