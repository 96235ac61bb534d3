"""What the property tests draw from, and what makes a search's result sound."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from toys import Dice, ExtraTurns, Nim, ThreeWay, Treasure, check_tree

import pymcts
from pymcts import PUCT, UCT, Dirichlet, Gumbel, SearchConfig

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)

CONNECT4 = pymcts.make_game("connect4")
NATIVE = ["tictactoe", "gomoku:width=4,height=1,connect=2", "othello:size=6", "checkers"]


games = st.sampled_from(
    [CONNECT4, *map(pymcts.make_game, NATIVE), Nim(), ThreeWay(), ExtraTurns(), Dice(), Treasure()]
)
weights = st.sampled_from([0, 1e-30, 1.5, 1e6])


def valid_config(simulations, rule, noise, **others):
    if isinstance(rule, Gumbel) and isinstance(noise, Dirichlet):
        noise = True
    return SearchConfig(simulations, rule=rule, noise=noise, **others)


configs = st.builds(
    valid_config,
    st.sampled_from([40, 7, 1, 0]),
    rule=st.builds(PUCT, weights, fpu=weights, forced_playouts=weights)
    | st.builds(UCT, weights)
    | st.builds(Gumbel, considered=st.integers(1, 9), c_scale=weights, rescale=st.booleans()),
    solver=st.sampled_from([None, False]),
    leaves=st.sampled_from([None, 1, 3, 64]),
    virtual_loss=weights,
    noise=st.sampled_from([None, True, Dirichlet(1, 1e-6), Dirichlet(0, 1e6, losing_weight=1)]),
    temperature=st.sampled_from([None, 5e-324, 1, 1e30]),
    memory_mb=st.sampled_from([64, 1e-3, 1e-9]),
    cache_mb=st.sampled_from([1, 1e-9, 0]),
)
resources = st.fixed_dictionaries(
    {
        "batch_size": st.sampled_from([None, 1, 2, 5]),
        "threads": st.integers(1, 2),
        "pipeline": st.booleans(),
        "seed": st.sampled_from([0, 2**64 - 1]),
    }
)
built_in = st.sampled_from([None, pymcts.Uniform(), pymcts.Rollout()])  # None: a Stub


def moves(game, state):
    if game.is_terminal(state):
        return []
    if game.player(state) == pymcts.CHANCE:
        return [outcome for outcome, _ in game.chance_outcomes(state)]
    return list(game.legal_actions(state))


def check_result(game, state, result):
    legal = moves(game, state)
    assert result.action in legal
    assert result.policy[legal].sum() == pytest.approx(1)
    assert not np.delete(result.policy, legal).any()
    assert not np.delete(result.visits, legal).any()
    assert np.isfinite([result.value, *result.q]).all()
    for action in result.principal_variation:
        assert action in moves(game, state)
        state = game.next_state(state, action)


def search_and_check(mcts, state):
    result = mcts.search(state)
    check_result(mcts.game, state, result)
    check_tree(mcts)
    return result
