"""Budgets for one call, stopping from another thread, and watching a search."""

import itertools
import threading

import numpy as np
import pytest
from toys import Nim, Stub, check_tree

import pymcts
from pymcts import MCTS, PUCT, Gumbel, Rollout, SearchConfig

GAME = pymcts.make_game("connect4")
START = GAME.initial_state()
AT_ONCE = 1e-9  # seconds between snapshots


def test_a_calls_budget_replaces_the_configs_for_that_call_only():
    mcts = MCTS(GAME, Rollout(), SearchConfig(10, solver=False))
    assert mcts.search(START, simulations=500).stats.simulations == 500
    assert mcts.search(seconds=0.01).stats.stopped_by == "time"
    assert mcts.search_many([START], simulations=7)[0].stats.simulations == 7
    assert mcts.search().stats.simulations == 10
    hurried = MCTS(GAME, Rollout(), SearchConfig(seconds=1e-9))
    assert hurried.search(START, simulations=500).stats.simulations == 500


@pytest.mark.parametrize("wrong", [{"simulations": -1}, {"seconds": 0}, {"every": 0}])
def test_a_wrong_budget_is_refused_and_keeps_the_tree(wrong):
    mcts = MCTS(GAME, Rollout(), SearchConfig(10))
    mcts.search(START)
    with pytest.raises(ValueError, match=next(iter(wrong))):
        mcts.analyse(START, **wrong)
    assert mcts.root.visits == 11


@pytest.mark.parametrize("evaluator", [Rollout(), Stub(GAME)], ids=type)
def test_another_thread_stops_a_search_that_would_go_on_for_long(evaluator):
    mcts, results = MCTS(GAME, evaluator, SearchConfig(None, seconds=200, solver=False)), []
    searching = threading.Thread(target=lambda: results.append(mcts.search(START)))
    searching.start()
    while searching.is_alive():
        mcts.stop()
        searching.join(0.01)
    assert results[0].stats.stopped_by == "stop"
    assert results[0].visits.sum() == results[0].stats.simulations
    assert mcts.search(simulations=50).stats.simulations == 50


def test_no_batch_follows_a_stop():
    net = Stub(GAME)

    def evaluate(observations):
        if len(net.batches) == 19:
            mcts.stop()
        return net(observations)

    mcts = MCTS(GAME, evaluate, SearchConfig(10**6))
    assert mcts.search(START).stats.stopped_by == "stop"
    assert len(net.batches) == 20


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize("rule", [PUCT(), Gumbel()], ids=type)
def test_snapshots_grow_and_leave_the_result_as_it_is(pipeline, rule):
    config = SearchConfig(300, rule=rule, temperature=1, noise=True)
    watched, plain = (
        MCTS(GAME, Stub(GAME), config, batch_size=8, threads=2, pipeline=pipeline, seed=0)
        for _ in range(2)
    )
    seen = []
    for snapshot in watched.analyse(START, every=AT_ONCE, simulations=300):
        assert watched.root.visits == snapshot.visits.sum() + 1
        seen.append(snapshot)
    counts = [each.stats.simulations for each in seen]
    assert counts == sorted(counts)
    assert len(set(counts)) > 10
    assert [each.stats.stopped_by for each in seen] == [None] * (len(seen) - 1) + ["simulations"]
    result = plain.search(START)
    for name in ("action", "visits", "q"):
        np.testing.assert_array_equal(getattr(seen[-1], name), getattr(result, name))


def test_an_analysis_passes_the_configs_budget_and_ends_at_a_stop_a_proof_or_full_memory():
    mcts = MCTS(GAME, Rollout(), SearchConfig(10))
    for result in mcts.analyse(START, every=0.001):
        if result.stats.simulations > 100:
            mcts.stop()
    assert result.stats.stopped_by == "stop"
    *_, proven = MCTS(Nim(9)).analyse(Nim(9).initial_state())
    assert (proven.stats.stopped_by, proven.proven) == ("proof", 1)
    *_, full = MCTS(GAME, config=SearchConfig(memory_mb=0.2)).analyse(START)
    assert full.stats.stopped_by == "memory"


@pytest.mark.parametrize("is_closed", [False, True])
def test_the_tree_of_an_abandoned_analysis_can_be_searched_on(is_closed):
    mcts = MCTS(GAME, Stub(GAME), SearchConfig(50), pipeline=True)
    snapshots = mcts.analyse(START, every=AT_ONCE)
    *_, last = itertools.islice(snapshots, 40)
    if is_closed:
        snapshots.close()
    mcts.advance(last.action)
    assert mcts.search().visits.sum() > 50
    assert list(snapshots) == []
    check_tree(mcts)


def test_gumbel_without_a_budget_halves_in_passes():
    game = pymcts.make_game("gomoku:size=8")
    logits = np.linspace(1, 0, 64, dtype=np.float32)

    def evaluate(observations):
        return np.tile(logits, (len(observations), 1)), np.zeros(len(observations))

    mcts = MCTS(game, evaluate, SearchConfig(rule=Gumbel(), solver=False), batch_size=1)
    snapshots = mcts.analyse(game.initial_state(), every=AT_ONCE)
    result = next(each for each in snapshots if each.stats.simulations == 3 * 64)
    assert result.visits.tolist() == [45] * 2 + [21] * 2 + [9] * 4 + [3] * 8 + [0] * 48
    assert result.action == 0


def test_gumbel_under_a_time_limit_finds_the_winning_move():
    game = Nim(6)
    config = SearchConfig(None, seconds=0.3, rule=Gumbel(), solver=False)
    result = MCTS(game, Rollout(), config, seed=0).search(game.initial_state())
    assert (result.stats.stopped_by, result.action) == ("time", 1)
