"""Looking inside a search: its priors, its tree and its best lines."""

import gc
import re

import numpy as np
import pytest
import torch
from toys import Dice, Nim, Stub, after

import pymcts
from pymcts import MCTS, Gumbel, Rollout, SearchConfig, Uniform

GAME = pymcts.make_game("connect4")
START = GAME.initial_state()


def searched(config=None, state=START, game=GAME):
    mcts = MCTS(game, Stub(game), config or SearchConfig(300), seed=0)
    return mcts, mcts.search(state)


@pytest.mark.parametrize("noise", [False, True])
def test_priors_are_the_evaluators_over_the_legal_moves_and_have_no_noise(noise):
    state = after(GAME, [0] * 6)
    mcts, result = searched(SearchConfig(100, noise=noise), state)
    weights = np.exp(Stub(GAME)(GAME.observe(state)[None])[0][0]) * (np.arange(7) > 0)
    np.testing.assert_allclose(result.priors, weights / weights.sum(), rtol=1e-5)
    np.testing.assert_array_equal(mcts.search().priors, result.priors)
    assert all(child.prior == result.priors[a] for a, child in mcts.root.children.items())


def test_the_root_agrees_with_the_result():
    mcts, result = searched()
    root = mcts.root
    assert (root.state, root.player, root.visits, root.proven) == (START, 0, 301, None)
    assert (root.value, root.prior, root.q) == (result.value, None, None)
    assert list(root.children) == np.flatnonzero(result.visits).tolist()
    for action, child in root.children.items():
        assert (child.state, child.player) == (GAME.next_state(START, action), 1)
        assert (child.visits, child.q) == (result.visits[action], result.q[action])
        assert child.value == pytest.approx(-child.q)


def test_a_proof_shows_at_every_node_for_the_seat_to_move():
    game = Nim(5)
    mcts, _ = searched(state=game.initial_state(), game=game)
    reply = mcts.root.children[0]
    assert (mcts.root.proven, reply.q, reply.proven, reply.value) == (1, 1, -1, -1)
    end = reply.children[2].children[0]
    assert (end.player, end.proven, end.q, end.children) == (None, 1, 1, {})


def test_the_children_of_chance_have_probabilities_and_no_chooser():
    game = Dice(odds=0.4)
    mcts, _ = searched(state=game.initial_state(), game=game)
    roll = mcts.root.children[1]
    assert (roll.player, roll.value) == (pymcts.CHANCE, None)
    assert sorted(child.prior for child in roll.children.values()) == pytest.approx([0.4, 0.6])
    assert {child.q for child in roll.children.values()} == {None}


def test_a_view_follows_a_tree_that_grows_and_outlives_its_mcts():
    mcts, result = searched()
    child = mcts.root.children[result.action]
    mcts.search_many([START])
    later = mcts.search(simulations=5000)
    del mcts
    gc.collect()
    assert child.visits == later.visits[result.action] > result.visits[result.action]


@pytest.mark.parametrize(
    "change",
    [
        lambda mcts: mcts.advance(3),
        lambda mcts: mcts.search(START),
        lambda mcts: mcts.set_evaluator(Rollout()),
    ],
)
def test_a_view_of_a_tree_that_is_gone_raises(change):
    mcts, result = searched()
    nodes = mcts.root, mcts.root.children[result.action]
    change(mcts)
    for node in nodes:
        for name in ("state", "player", "visits", "value", "proven", "children", "prior", "q"):
            with pytest.raises(RuntimeError, match="tree is gone"):
                getattr(node, name)
        assert "gone" in str(node)
    assert mcts.root.player in (0, 1)


def test_new_weights_end_a_view():
    net = pymcts.load_model("connect4")
    mcts = MCTS(GAME, net, SearchConfig(20))
    mcts.search(START)
    root = mcts.root
    with torch.no_grad():
        next(net.parameters()).add_(0.1)
    mcts.search()
    with pytest.raises(RuntimeError, match="tree is gone"):
        root.to_dot()


def test_the_tree_cannot_be_read_while_it_is_searched():
    def evaluate(observations):
        return mcts.root.visits

    mcts = MCTS(GAME, evaluate)
    with pytest.raises(RuntimeError, match="busy"):
        mcts.search(START)


def test_a_root_that_awaits_its_search_is_empty():
    mcts = MCTS(GAME, Uniform(), SearchConfig(0))
    with pytest.raises(ValueError, match=r"call search\(state\) first"):
        mcts.root.to_dot()
    mcts.search(START)
    mcts.advance(3)
    root = mcts.root
    assert (root.state, root.visits, root.value, root.children) == (after(GAME, [3]), 0, None, {})
    assert mcts.lines(3) == []


@pytest.mark.parametrize("rule", [pymcts.PUCT(), pymcts.UCT(), Gumbel()], ids=type)
def test_lines_begin_with_the_main_one_and_are_legal(rule):
    mcts, result = searched(SearchConfig(300, rule=rule))
    lines = mcts.lines(3)
    assert lines[0].actions == result.principal_variation
    assert len({line.actions[0] for line in lines}) == 3
    assert mcts.lines(100)[:3] == lines
    for line in lines:
        after(GAME, line.actions)
        assert (line.visits, line.value) == (
            result.visits[line.actions[0]],
            result.q[line.actions[0]],
        )
    mcts.advance(result.action)
    assert mcts.lines(1)[0].actions == result.principal_variation[1:]


def test_a_finished_root_has_the_value_of_the_last_to_move():
    mcts, result = searched(state=after(GAME, [0, 1, 0, 1, 0, 1, 2]))
    assert (mcts.root.player, result.action) == (1, 1)
    mcts.advance(1)
    assert (mcts.root.player, mcts.root.value, mcts.root.proven) == (None, 1, 1)


def test_dot_has_an_arrow_for_each_move_down_to_its_depth():
    mcts, _ = searched()
    children = mcts.root.children.values()
    counts = [0, len(children), len(children) + sum(len(each.children) for each in children)]
    assert [mcts.root.to_dot(depth).count(" -> ") for depth in range(3)] == counts


def test_a_moves_name_stays_text():
    class Odd(Nim):
        def action_name(self, state, action):
            return '<b>"\\N\x1b'

    mcts, _ = searched(state=Odd().initial_state(), game=Odd())
    assert "<b>" not in mcts.root._repr_html_()
    assert "\x1b" not in str(mcts.root)
    arrow = next(line for line in mcts.root.to_dot(1).splitlines() if " -> " in line)
    assert re.fullmatch(r'  n0 -> n1 \[label="([^"\\]|\\[n"\\])*", penwidth=[\d.]+\];', arrow)


def test_a_result_prints_its_best_moves():
    game = pymcts.make_game("gomoku:size=15")
    _, result = searched(state=game.initial_state(), game=game)
    title, headings, best, *_, last = str(result).splitlines()
    assert repr(result) == f"<SearchResult: {title}>"
    assert headings.split() == ["action", "visits", "prior", "q"]
    assert best.split()[:2] == [str(result.action), str(result.visits[result.action])]
    assert last == "215 more"
    assert result._repr_html_().count("<tr>") == 12
