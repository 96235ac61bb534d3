"""A session can be stopped from any thread, and shows a search between batches."""

import threading

import numpy as np
import pytest
from toys import Stub

import pymcts
from pymcts import Rollout, SearchConfig, _core
from pymcts.search import Session
from pymcts.search.settings import Resources

GAME = pymcts.make_game("connect4")


def begin(evaluator, config, pipeline=False):
    session = Session.configured(GAME, evaluator, config, Resources(8, 2, pipeline))
    return session, _core.SearchTask(session.tree_at(GAME.initial_state(), 0, 0), keep_tree=True)


@pytest.mark.parametrize("evaluator", [Rollout(), Stub(GAME)], ids=type)
def test_another_thread_stops_a_search_that_would_go_on_for_long(evaluator):
    session, task = begin(evaluator, SearchConfig(None, seconds=200, solver=False))
    searching = threading.Thread(target=session.run, args=([task],))
    searching.start()
    while searching.is_alive():
        session.stop()
        searching.join(0.01)
    result = task.fields()
    assert result["stats"]["stopped_by"] == "stop"
    assert result["visits"].sum() == result["stats"]["simulations"]


@pytest.mark.parametrize("pipeline", [False, True])
def test_snapshots_grow_and_leave_the_result_as_it_is(pipeline):
    config, net, seen = SearchConfig(300, temperature=1), Stub(GAME), []
    watched, watched_task = begin(None, config, pipeline)
    watched.start([watched_task])
    while (observations := watched.take()) is not None:
        seen.append(watched.snapshot(0))
        watched.give(*net(observations))
    watched.close()
    plain, plain_task = begin(net, config, pipeline)
    plain.run([plain_task])

    assert seen[0] is None  # The root has not been evaluated.
    counts = [each["visits"].sum() for each in seen if each and not each["stats"]["stopped_by"]]
    assert counts == sorted(counts)
    assert len(set(counts)) > 10
    for name in ("action", "visits", "q"):
        np.testing.assert_array_equal(watched_task.fields()[name], plain_task.fields()[name])
