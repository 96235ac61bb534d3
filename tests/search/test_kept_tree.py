"""A search goes on from the tree that it kept, in place or after a move."""

import numpy as np
import pytest
from toys import Dice, ExtraTurns, Stub, Treasure, after, check_tree

import pymcts
from pymcts import MCTS, PUCT, UCT, Gumbel, Rollout, SearchConfig

CONNECT4 = pymcts.make_game("connect4")
START = CONNECT4.initial_state()
RULES = [PUCT(), UCT(), Gumbel()]


def test_advance_keeps_the_subtree_and_the_budget_counts_new_visits():
    mcts = MCTS(CONNECT4, Stub(CONNECT4), SearchConfig(400, solver=False), batch_size=8)
    first = mcts.search(START)
    mcts.advance(first.action)
    check_tree(mcts)
    second = mcts.search()
    assert second.stats.simulations == 400
    assert second.visits.sum() == first.visits[first.action] - 1 + 400
    check_tree(mcts)


def test_searching_on_equals_one_longer_search():
    short = MCTS(CONNECT4, Stub(CONNECT4), SearchConfig(100), batch_size=1)
    short.search(START)
    longer = MCTS(CONNECT4, Stub(CONNECT4), SearchConfig(200), batch_size=1).search(START)
    np.testing.assert_array_equal(short.search().visits, longer.visits)


@pytest.mark.parametrize("rule", RULES, ids=repr)
@pytest.mark.parametrize("game", [CONNECT4, Dice(), Treasure(), ExtraTurns(20)], ids=type)
def test_a_kept_tree_follows_a_whole_game(game, rule):
    rng = np.random.default_rng(0)
    mcts = MCTS(game, Stub(game), SearchConfig(60, rule=rule), seed=0)
    state = game.initial_state()
    mcts.search(state)
    while not game.is_terminal(state):
        if game.player(state) == pymcts.CHANCE:
            action = game.chance_outcomes(state)[rng.integers(2)][0]
        else:
            best = mcts.search().action
            assert best in game.legal_actions(state)
            action = best if rng.random() < 0.7 else rng.choice(game.legal_actions(state))
        mcts.advance(action)
        check_tree(mcts)
        state = game.next_state(state, action)
    with pytest.raises(ValueError, match="over"):
        mcts.search()


def test_a_wide_rollout_search_reaches_every_move_below_the_root():
    game = pymcts.make_game("gomoku:size=7")
    mcts = MCTS(game, Rollout(), SearchConfig(49 * 100, rule=UCT(100), solver=False), seed=0)
    mcts.search(game.initial_state())
    for action in (24, 25):
        mcts.advance(action)
        check_tree(mcts)
    assert len(mcts._tree.node(0)["edges"]) < 8
    assert np.flatnonzero(mcts.search().visits == 0).tolist() == [24, 25]
    below = mcts._tree.node(mcts._tree.node(0)["edges"][0]["child"])
    assert sorted(below["edges"]) == game.legal_actions(after(game, [24, 25, 0]))
