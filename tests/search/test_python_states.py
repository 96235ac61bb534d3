"""What a game in Python costs a search: the memory of its states, and the number of its steps."""

import itertools
import platform
import random

import numpy as np
import pytest

import pymcts
from pymcts import MCTS, SearchConfig, StateEvaluator, Uniform

TABLE = [[float(i)] * 100 for i in range(1000)]


class Carrying(pymcts.Game):
    """A state is its moves, and whatever `load` makes of the one before."""

    num_players, num_actions, value_range, observation_shape = 1, 4, (0, 1), (1,)

    def __init__(self, load=lambda _: None, depth=1000):
        self.load, self.depth, self.steps = load, depth, 0

    def initial_state(self):
        return (), None

    def legal_actions(self, state):
        return range(4)

    def next_state(self, state, action):
        self.steps += 1
        return (*state[0], action), self.load(state)

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return len(state[0]) == self.depth

    def rewards(self, state):
        return [sum(state[0]) / (3 * self.depth) * self.is_terminal(state)]

    def observe(self, state):
        return [len(state[0])]


class Board:
    def __init__(self):
        self.cells = [i + 0.5 for i in range(1000)]


class Tangle:
    def __init__(self):
        self.parts = [self, bytearray(32_000)]


class Declared:
    def __sizeof__(self):
        return 32_000


@pytest.mark.parametrize(
    "load",
    [
        pytest.param(lambda _: np.ones(4000), id="array"),
        pytest.param(lambda _: np.ones(4000).reshape(40, 100), id="view"),
        pytest.param(lambda _: Board(), id="object"),
        pytest.param(lambda state: {"own": bytearray(32_000), "before": state}, id="linked"),
        pytest.param(lambda _: Declared(), id="declared"),
        pytest.param(
            lambda _: Tangle(),
            id="cycle",
            marks=pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc"),
        ),
    ],
)
def test_states_of_32_kb_count_towards_the_memory_limit(load):
    game = Carrying(load)
    config = SearchConfig(3000, memory_mb=8)
    stats = MCTS(game, Uniform(), config).search(game.initial_state()).stats
    assert stats.stopped_by == "memory"
    assert stats.nodes == pytest.approx(8 * 2**20 / 32_000, rel=0.2)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_so_does_what_an_extension_holds():
    pytest.importorskip("pyspiel")
    game = pymcts.make_game("openspiel:go")  # A state's board alone takes over 8 kB.
    config = SearchConfig(20_000, memory_mb=8)
    stats = MCTS(game, Uniform(), config).search(game.initial_state()).stats
    assert stats.stopped_by == "memory"
    assert 200 < stats.nodes < 1100


def test_what_states_share_does_not_count():
    rows = itertools.cycle(TABLE)
    game = Carrying(lambda _: (TABLE, next(rows)))
    stats = MCTS(game, Uniform(), SearchConfig(3000)).search(game.initial_state()).stats
    assert stats.memory_bytes < 600 * stats.nodes


def test_advancing_gives_back_the_memory_of_the_dropped_states():
    game = Carrying(lambda _: np.ones(4000))
    mcts = MCTS(game, Uniform(), SearchConfig(3000, memory_mb=8))
    first = mcts.search(game.initial_state())
    mcts.advance(first.action)
    assert mcts.search().stats.simulations > first.stats.nodes / 2


def drawing(peak):
    def judge(states):
        logits = np.tile([peak, 0, 0, 0], (len(states), 1))
        return logits, np.array([random.random() * np.random.rand() for _ in states])

    return judge


def seed_itself(state):
    random.seed(str(state[0]))


@pytest.mark.parametrize("load", [lambda _: None, seed_itself], ids=["plain", "seeding"])
@pytest.mark.parametrize(("depth", "peak"), [(8, 0), (1000, 50), (2, 0), (20, 50)])
def test_checks_add_few_steps_to_a_sound_game_whatever_the_evaluator_draws(load, depth, peak):
    game = Carrying(load, depth)
    mcts = MCTS(game, StateEvaluator(drawing(peak)), SearchConfig(30), seed=0)
    for _ in range(3):
        game.steps = 0
        result = mcts.search(game.initial_state())
        assert game.steps <= 45
    assert (result.proven is not None) == (depth == 2)


def test_nor_does_an_evaluator_that_accepts_bytes():
    game, net = Carrying(), drawing(0)
    net.accepts_bytes = True
    MCTS(game, net, SearchConfig(30), seed=0).search(game.initial_state())
    assert game.steps <= 45
