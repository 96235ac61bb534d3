"""With one leaf at a time, the engine is the plain search of tests/reference.py."""

import numpy as np
import pytest
import reference
from toys import ExtraTurns, Nim, Stub, ThreeWay, Treasure, check_tree, random_state

import pymcts
from pymcts import MCTS, PUCT, UCT, SearchConfig

GAMES = {
    "tictactoe": lambda: pymcts.make_game("tictactoe"),
    "connect4": lambda: pymcts.make_game("connect4"),
    "gomoku": lambda: pymcts.make_game("gomoku:width=6,height=5,connect=4"),
    "extra turns": lambda: ExtraTurns(30),
    "three players": lambda: ThreeWay(30),
    "unbounded step rewards": lambda: Treasure(depth=8),
}


@pytest.mark.parametrize("rule", [PUCT(), PUCT(c=3, fpu=0), UCT()], ids=repr)
@pytest.mark.parametrize("name", GAMES)
def test_visits_equal_the_reference(name, rule):
    game = GAMES[name]()
    for seed in range(6):
        state, net = random_state(game, seed, plies=seed), Stub(game, seed)
        mcts = MCTS(game, net, SearchConfig(200, rule=rule, solver=False), batch_size=1)
        visits = mcts.search(state).visits
        np.testing.assert_array_equal(visits, reference.search(game, net, state, 200, rule))
        check_tree(mcts)


def test_values_on_another_scale_give_the_same_visits():
    class Large(Nim):
        value_range = (-8, 8)

        def rewards(self, state):
            return [8 * reward for reward in super().rewards(state)]

    def large_net(observations):
        logits, values = Stub(Nim())(observations)
        return logits, 8 * values

    config = SearchConfig(300, solver=False)
    small = MCTS(Nim(15), Stub(Nim()), config).search((15, 0))
    large = MCTS(Large(15), large_net, config).search((15, 0))
    np.testing.assert_array_equal(small.visits, large.visits)
    np.testing.assert_allclose(8 * small.q, large.q)


def test_uniform_equals_a_flat_network():
    game, config = pymcts.make_game("connect4"), SearchConfig(500)

    def flat(observations):
        return np.zeros((len(observations), 7)), np.zeros(len(observations))

    built_in, python = (
        MCTS(game, evaluator, config, batch_size=1).search(game.initial_state())
        for evaluator in (pymcts.Uniform(), flat)
    )
    np.testing.assert_array_equal(built_in.visits, python.visits)
