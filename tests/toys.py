"""Small Python games that each stress one part of the game interface, and a stub evaluator."""

import math
import zlib

import numpy as np

import pymcts
from pymcts.games.game import value_size


class Nim(pymcts.Game):
    """Take one to three stones; whoever takes the last wins. A state is (stones, mover)."""

    num_actions = 3
    observation_shape = (1,)

    def __init__(self, stones=10):
        self.stones = stones

    def initial_state(self):
        return (self.stones, 0)

    def next_state(self, state, action):
        return (state[0] - action - 1, (state[1] + 1) % self.num_players)

    def legal_actions(self, state):
        return list(range(min(3, state[0])))

    def player(self, state):
        return state[1]

    def is_terminal(self, state):
        return state[0] == 0

    def rewards(self, state):
        if state[0] > 0:
            return [0 for _ in range(self.num_players)]
        winner = (state[1] - 1) % self.num_players
        return [1 if seat == winner else -1 for seat in range(self.num_players)]

    def observe(self, state):
        return [state[0]]


class ThreeWay(Nim):
    """Nim for three."""

    num_players = 3


class ExtraTurns(Nim):
    """Nim in which taking two stones earns another turn, unless they are the last."""

    def next_state(self, state, action):
        stones = state[0] - action - 1
        return (stones, state[1] if action == 1 and stones else 1 - state[1])


class Dice(pymcts.Game):
    """A race: step 1 for sure (action 0), or roll for 0 or 3. A state is (a, b, mover, rolling)."""

    num_actions = 2
    observation_shape = (2,)

    def __init__(self, goal=6, odds=0.4):
        self.goal, self.odds = goal, odds

    def initial_state(self):
        return (0, 0, 0, False)

    def next_state(self, state, action):
        *places, mover, rolling = state
        if action == 1 and not rolling:
            return (*places, mover, True)
        places[mover] += action if rolling else 1
        return (*places, 1 - mover, False)

    def legal_actions(self, state):
        return [0, 1]

    def chance_outcomes(self, state):
        return [(0, 1 - self.odds), (3, self.odds)]

    def player(self, state):
        return pymcts.CHANCE if state[3] else state[2]

    def is_terminal(self, state):
        return max(state[:2]) >= self.goal

    def rewards(self, state):
        if not self.is_terminal(state):
            return [0, 0]
        return [1, -1] if state[0] >= self.goal else [-1, 1]

    def observe(self, state):
        return [state[state[2]], state[1 - state[2]]]


class Treasure(pymcts.Game):
    """One player walks down a ternary tree with gold on every edge. A state is the path."""

    num_players = 1
    num_actions = 3
    observation_shape = (2,)
    value_range = None
    step_rewards = True

    def __init__(self, depth=4, scale=1000.0, discount=0.9):
        self.depth, self.scale, self.discount = depth, scale, discount

    def initial_state(self):
        return ()

    def next_state(self, state, action):
        return (*state, action)

    def legal_actions(self, state):
        return [0, 1, 2]

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return len(state) == self.depth

    def rewards(self, state):
        return [self.scale * (zlib.crc32(bytes(state)) % 64) / 64]

    def observe(self, state):
        return [len(state), sum(action * 3**i for i, action in enumerate(state))]


class Corridor(pymcts.Game):
    """One action, until the game is drawn after `length` plies, if ever."""

    num_actions = 1
    observation_shape = (1,)

    def __init__(self, length=math.inf):
        self.length = length

    def initial_state(self):
        return 0

    def next_state(self, state, action):
        return state + 1

    def legal_actions(self, state):
        return [0]

    def player(self, state):
        return state % 2

    def is_terminal(self, state):
        return state >= self.length

    def rewards(self, state):
        return [0, 0]

    def observe(self, state):
        return [state % 2]


class Walk(pymcts.Game):
    """Step back (0) or on (1) to `goal`, and there get `unit * (zero - steps)`.

    A state is (place, steps). Staying away from the goal is the only way to avoid the cost.
    """

    num_players = 1
    num_actions = 2

    def __init__(self, goal=4, unit=1, zero=-10, bounded=True):
        self.goal, self.unit, self.zero = goal, unit, zero
        self.observation_shape = (goal + 2,)
        self.value_range = (unit * (zero - 90), unit * zero) if bounded else None

    def initial_state(self):
        return (0, 0)

    def next_state(self, state, action):
        return (max(state[0] + (1 if action else -1), 0), state[1] + 1)

    def legal_actions(self, state):
        return [0, 1]

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return state[0] == self.goal

    def rewards(self, state):
        return [self.unit * (self.zero - min(state[1], 90)) if self.is_terminal(state) else 0]

    def observe(self, state):
        return [*(np.arange(self.goal + 1) == state[0]), state[1] / 20]


class Stub:
    """A stand-in network: a row's output is noise seeded by that row. Notes batch sizes."""

    def __init__(self, game, seed=0):
        self.actions, self.values, self.seed = game.num_actions, value_size(game), seed
        self.batches = []

    def __call__(self, observations):
        self.batches.append(len(observations))
        keys = np.array([zlib.crc32(row.tobytes(), self.seed) for row in observations])
        noise = np.sin(keys[:, None] * 1e-3 * np.arange(1, 1 + self.actions + self.values))
        noise = noise.astype(np.float32)
        return 1.5 * noise[:, self.values :], 0.8 * noise[:, : self.values]


def after(game, actions):
    state = game.initial_state()
    for action in actions:
        state = game.next_state(state, action)
    return state


def random_state(game, seed, plies):
    """A position with a seat to move, from a seeded random game of up to `plies` plies."""
    rng = np.random.default_rng(seed)
    state = chosen = game.initial_state()
    for _ in range(plies):
        if game.player(state) == pymcts.CHANCE:
            actions = [outcome for outcome, _ in game.chance_outcomes(state)]
        else:
            actions = game.legal_actions(state)
        state = game.next_state(state, int(rng.choice(actions)))
        if game.is_terminal(state):
            break
        if game.player(state) != pymcts.CHANCE:
            chosen = state
    return chosen


def check_tree(mcts):
    """Walks the kept tree: visits add up, nothing is pending, and each node is listed once."""
    tree = mcts._tree
    reached = [] if tree.root() is None else [tree.root()]
    for index in reached:
        node = tree.node(index)
        edges = node["edges"].values()
        assert node["pending"] == 0
        assert all(edge["pending"] == 0 for edge in edges)
        if node["outcome"] is None:
            own = 0 if node["player"] == pymcts.CHANCE else 1
            assert node["visits"] == own + sum(edge["visits"] for edge in edges)
        for edge in edges:
            if edge["child"] is not None:
                assert tree.node(edge["child"])["visits"] == edge["visits"]
                reached.append(edge["child"])
    assert sorted(reached) == list(range(len(tree)))
