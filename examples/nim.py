"""Nim with one heap: take one to three stones, and win by taking the last.

pymcts train examples/nim.py:Nim
"""

import numpy as np

import pymcts


class Nim(pymcts.Game):
    """A state is (stones left, seat to move). Action i takes i + 1 stones."""

    num_actions = 3

    def __init__(self, stones=21):
        self.stones = stones
        self.observation_shape = (stones + 1,)

    def initial_state(self):
        return self.stones, 0

    def next_state(self, state, action):
        stones, player = state
        return stones - action - 1, 1 - player

    def legal_actions(self, state):
        return range(min(state[0], 3))

    def player(self, state):
        return state[1]

    def is_terminal(self, state):
        return state[0] == 0

    def rewards(self, state):
        if not self.is_terminal(state):
            return 0, 0
        return (-1, 1) if self.player(state) == 0 else (1, -1)

    def observe(self, state):
        return np.arange(self.stones + 1) == state[0]

    def render(self, state):
        return f"{'o' * state[0]} ({state[0]})"

    def action_name(self, state, action):
        return str(action + 1)
