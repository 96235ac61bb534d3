"""A user's own code: Nim as files, its one constant in a neighbouring module, and an evaluator."""

import numpy as np

NIM = """
import os

import pymcts
from nim_rules import STONES


class Nim(pymcts.Game):
    num_actions = 2
    observation_shape = (1,)

    def __init__(self, fault="none"):
        self.fault = fault

    def initial_state(self):
        return STONES, 0

    def next_state(self, state, action):
        if os.getpid() != int(os.environ.get("NIM_TRAINER", 0)):
            if self.fault == "raise":
                raise ValueError("the stones fell off the table")
            if self.fault == "exit":
                os._exit(1)
        return state[0] - action - 1, 1 - state[1]

    def legal_actions(self, state):
        return [0, 1][: state[0]]

    def player(self, state):
        return state[1]

    def is_terminal(self, state):
        return state[0] == 0

    def rewards(self, state):
        return [0, 0] if state[0] else [[-1, 1], [1, -1]][state[1]]

    def observe(self, state):
        return [state[0] / STONES]
"""

# A net's output depends slightly on its batch, unless that is always one row.
EXACT = {"self_play.batch_size": 1}


def exact(observations):
    """A Connect Four evaluator in whole numbers, so that its answer cannot depend on the batch."""
    code = observations.reshape(len(observations), -1).astype(int) @ np.arange(84) ** 2
    logits = (code[:, None] * np.arange(1, 8)) % 5
    return logits.astype(np.float32), ((code % 9 - 4) / 4).astype(np.float32)


def write_nim(folder):
    """Returns the game's name. With `:fault=raise` or `exit`, it fails in workers only."""
    (folder / "nim_rules.py").write_text("STONES = 10\n")
    (folder / "nim.py").write_text(NIM)
    return f"{folder / 'nim.py'}:Nim"
