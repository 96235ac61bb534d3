"""Running inference oneself gives what a callback gives, whatever goes wrong on the way."""

import itertools

import numpy as np
import pytest
from toys import Nim, Stub, random_state

import pymcts
from pymcts import MCTS, SearchConfig, Stepper

CONNECT4 = pymcts.make_game("connect4")
START = CONNECT4.initial_state()


def summary(result):
    return result.action, result.value, result.visits.tolist()


def moves(episodes):
    return [(episode.id, episode.actions, episode.policies.tolist()) for episode in episodes]


def finish(steps, net):
    while (observations := steps.take()) is not None:
        steps.give(*net(observations))
    return steps.results()


@pytest.mark.parametrize("pipeline", [False, True])
def test_stepping_equals_calling_back(pipeline):
    net, config = Stub(CONNECT4), SearchConfig(40)
    options = {"batch_size": 4, "seed": 0, "pipeline": pipeline}
    states = [random_state(CONNECT4, seed, 6) for seed in range(6)]
    stepped = finish(Stepper.search(CONNECT4, states, config, **options), net)
    called = MCTS(CONNECT4, net, config, **options).search_many(states)
    assert list(map(summary, stepped)) == list(map(summary, called))
    stepped = finish(Stepper.self_play(CONNECT4, config, games=5, **options), net)
    assert moves(stepped) == moves(pymcts.self_play(CONNECT4, net, config, games=5, **options))


def test_a_stepper_waits_for_a_sound_answer():
    net = Stub(CONNECT4)
    steps = Stepper.search(CONNECT4, [START], SearchConfig(20))
    with pytest.raises(ValueError, match="take"):
        steps.give(np.zeros((1, 7)), np.zeros(1))
    observations = steps.take()
    with pytest.raises(pymcts.EvaluatorError, match="NaN"):
        steps.give(np.zeros((1, 7)), [np.nan])
    with pytest.raises(ValueError, match="not done"):
        steps.results()
    assert steps.take() is observations
    assert finish(steps, net)[0].visits.sum() == 20


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_stepper_goes_on_after_errors_in_the_game_and_plays_the_same_games(error, pipeline):
    game, net, config = Nim(9), Stub(Nim()), SearchConfig(10, cache_mb=0)
    options = {"games": 24, "first_game": 5, "batch_size": 2, "seed": 0, "pipeline": pipeline}
    sound = pymcts.self_play(game, net, config, **options)
    calls, step = itertools.count(1), game.next_state

    def next_state(state, action):
        if next(calls) % 200 == 0:  # too often for all the games to be played in one go
            raise error
        return step(state, action)

    game.next_state = next_state
    steps, failures = Stepper.self_play(game, config, **options), 0
    for _ in range(50):
        try:
            episodes = finish(steps, net)
            break
        except error:
            failures += 1
    assert 2 <= failures < 50
    assert moves(episodes) == moves(sound)


@pytest.mark.parametrize("pipeline", [False, True])
def test_a_stepper_goes_on_after_a_reply_that_rules_out_every_move(pipeline):
    net, config = Stub(CONNECT4), SearchConfig(20, leaves=1)
    steps = Stepper.search(CONNECT4, [START], config, seed=0, pipeline=pipeline)
    with pytest.raises(pymcts.EvaluatorError, match="every legal action"):
        finish(steps, lambda rows: (np.full((len(rows), 7), -np.inf), np.zeros(len(rows))))
    with pytest.raises(ValueError, match="call take"):
        steps.give(np.zeros((1, 7)), np.zeros(1))
    assert summary(*finish(steps, net)) == summary(MCTS(CONNECT4, net, config).search(START))


def test_a_stepper_audits_its_games():
    class Fickle(Nim):
        looks = itertools.count()

        def observe(self, state):
            return [next(self.looks)]

    options = {"config": SearchConfig(4), "games": 3, "seed": 0, "audit": True}
    assert len(finish(Stepper.self_play(Nim(), **options), Stub(Nim()))) == 3
    with pytest.raises(pymcts.AuditError, match="do not lead to the sample"):
        finish(Stepper.self_play(Fickle(), **options), Stub(Nim()))
