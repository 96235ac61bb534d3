"""What a search uses: time, memory, the stack, and a Python game's steps and states."""

import gc
import weakref

import numpy as np
import pytest
from toys import Corridor, Nim, Stub

import pymcts
from pymcts import MCTS, Rollout, SearchConfig, Uniform

CONNECT4 = pymcts.make_game("connect4")
START = CONNECT4.initial_state()


def test_time_limit_ends_an_open_budget():
    result = MCTS(CONNECT4, Rollout(), SearchConfig(None, seconds=0.02)).search(START)
    assert result.stats.stopped_by == "time"
    assert result.stats.seconds >= 0.02


@pytest.mark.parametrize("evaluator", [Rollout(), Stub(CONNECT4)], ids=type)
def test_memory_limit_ends_the_search(evaluator):
    result = MCTS(CONNECT4, evaluator, SearchConfig(10**9, memory_mb=np.int8(1))).search(START)
    assert result.stats.stopped_by == "memory"
    assert 2**20 <= result.stats.memory_bytes < 1.02 * 2**20


def test_a_long_corridor_needs_no_stack():
    mcts = MCTS(Corridor(), Uniform(), SearchConfig(5000))
    assert mcts.search(0).stats.nodes == 5001
    mcts.advance(0)
    assert len(mcts._tree) == 5000


def test_a_python_game_is_stepped_once_for_each_new_node():
    class Counted(Nim):
        steps = 0

        def next_state(self, state, action):
            self.steps += 1
            return super().next_state(state, action)

    game = Counted()
    result = MCTS(game, Stub(game), SearchConfig(300, solver=False)).search((25, 0))
    assert game.steps == result.stats.nodes - 1


def test_states_and_cycles_through_the_game_are_freed():
    class Pile(list):
        pass

    piles = []

    class Tracked(Nim):
        def next_state(self, state, action):
            pile = Pile(super().next_state(state, action))
            piles.append(weakref.ref(pile))
            return pile

    game = Tracked()
    game.mcts = MCTS(game, Stub(game), SearchConfig(50, solver=False))
    game.mcts.advance(game.mcts.search((20, 0)).action)
    game.mcts.search_many([(9, 0), (8, 1)])
    pymcts.self_play(game, Rollout(), SearchConfig(10), games=2)
    assert sum(pile() is not None for pile in piles) <= len(game.mcts._tree) + 1
    del game
    gc.collect()
    assert all(pile() is None for pile in piles)
