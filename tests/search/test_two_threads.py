"""Two Python threads that share a game, a search or a stepper."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from properties import (
    SEEDED,
    built_in,
    check_result,
    configs,
    games,
    moves,
    resources,
    search_and_check,
)
from toys import Stub

import pymcts
from pymcts import MCTS, PlayConfig, Stepper


@settings(SEEDED, max_examples=20)
@given(games, configs, resources)
def test_a_second_thread_is_refused_and_changes_nothing(game, config, how):
    state, stub = game.initial_state(), Stub(game)

    def net(observations):
        calls = [(shared.search,), (shared.advance, 0), (shared.set_evaluator, stub)]
        for call in [*calls, (shared.search_many, [state])]:
            with pytest.raises(RuntimeError, match="busy"):
                other_thread.submit(*call).result()
        return stub(observations)

    shared = MCTS(game, net, config, **how)
    with ThreadPoolExecutor(1) as other_thread:
        result = search_and_check(shared, state)
    assert np.array_equal(result.visits, MCTS(game, stub, config, **how).search(state).visits)


@settings(SEEDED, max_examples=20)
@given(games, built_in, configs, resources)
def test_two_threads_with_one_game_play_as_one_does(game, evaluator, config, how):
    def play(start):
        start.wait()
        episodes = pymcts.self_play(
            game, evaluator or Stub(game), config, games=2, play=PlayConfig(max_moves=4), **how
        )
        return [(episode.actions, episode.policies.tolist()) for episode in episodes]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(play, [threading.Barrier(2)] * 2)
    assert first == second == play(threading.Barrier(1))


@settings(SEEDED, max_examples=20)
@given(games, configs, resources, st.randoms(use_true_random=True))
def test_two_threads_that_race_on_one_search_and_one_stepper_leave_both_sound(
    game, config, how, rng
):
    state, net = game.initial_state(), Stub(game)
    mcts, steps = MCTS(game, net, config, **how), Stepper.search(game, [state] * 3, config, **how)
    calls = [
        lambda: mcts.search(state),
        mcts.search,
        lambda: mcts.advance(moves(game, state)[0]),
        lambda: mcts.set_evaluator(net),
        lambda: (rows := steps.take()) is None or steps.give(*net(rows)),
        steps.results,
    ]

    def race(chosen):
        for call in chosen:
            # Busy; out of turn; or an answer to a batch that the other thread has answered.
            with suppress(RuntimeError, ValueError, pymcts.EvaluatorError):
                call()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(race, [rng.choices(calls, k=30) for _ in range(2)]))
    finally:
        sys.setswitchinterval(interval)
    search_and_check(mcts, state)
    while (rows := steps.take()) is not None:
        steps.give(*net(rows))
    for result in steps.results():
        check_result(game, state, result)
