"""Games with hidden information, for the tests of the search, the checker and the interfaces."""

from pathlib import Path

import numpy as np

import pymcts

WHIST = f"{Path(__file__).parents[1]}/examples/whist.py:Whist"


class Guess(pymcts.Game):
    """Seat 1 is dealt a coin. Seat 0 takes 0.2, or asks for it to be shown at a price, or guesses.

    A search that saw the coin, or that planned in each world apart, would never pay to see it.
    A state is (the coin, the actions).
    """

    num_actions, observation_shape = 4, (6,)
    TAKE, ASK = 2, 3  # after the two guesses

    def __init__(self, price=0.3):
        self.price = price

    def initial_state(self):
        return None, ()

    def chance_outcomes(self, state):
        return [(0, 0.5), (1, 0.5)]

    def next_state(self, state, action):
        return (action, ()) if state[0] is None else (state[0], (*state[1], action))

    def player(self, state):
        """Seat 1 passes once, between the first decision and the guess."""
        return pymcts.CHANCE if state[0] is None else int(len(state[1]) == 1)

    def legal_actions(self, state):
        return [[0, self.TAKE, self.ASK], [0], [0, 1]][len(state[1])]

    def is_terminal(self, state):
        return state[1] == (self.TAKE,) or len(state[1]) == 3

    def rewards(self, state):
        coin, actions, *_ = state
        if not self.is_terminal(state):
            return 0, 0
        won = 0.2 if len(actions) == 1 else 1 if actions[2] == coin else -1
        won -= self.price * (actions[0] == self.ASK and won > 0)
        return won, -won

    def information(self, state, seat):
        return state[0] if seat == 1 or self.ASK in state[1] else None, state[1]

    def resample(self, state, seat, rng):
        is_seen = Guess.information(self, state, seat)[0] is not None
        return state if is_seen else (int(rng.integers(2)), state[1])

    def observe(self, state):
        coin, actions = Guess.information(self, state, self.player(state))
        return np.array([coin == 0, coin == 1, *(len(actions) == n for n in range(3)), 1], "f4")
