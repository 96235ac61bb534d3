"""How observations, actions and masks are read, and how a broken contract is reported."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from games.walks import Planes, Walk, started, stepping
from gymnasium import spaces, wrappers
from training.tiny import TINY, samples

import pymcts
from pymcts import (
    MCTS,
    Agent,
    GameError,
    SearchConfig,
    make_game,
)


@pytest.mark.parametrize(
    ("space", "given", "expected"),
    [
        (spaces.Discrete(3, start=-1), 1, [0, 0, 1]),
        (spaces.Box(np.float32([-4, -np.inf]), np.float32([2, 0])), [2, -7], [0.5, -7]),
        (spaces.Box(0, 255, (2, 2, 1), np.uint8), np.full((2, 2, 1), 255), np.ones((1, 2, 2))),
        (spaces.MultiDiscrete([2, 3]), [1, 0], [0, 1, 1, 0, 0]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 2, ())]), (0, 1.0), [1, 0, 0.5]),
        (
            spaces.Dict({"b": spaces.MultiBinary(2), "action_mask": spaces.MultiBinary(2)}),
            {"b": [1, 0], "action_mask": [1, 1]},
            [1, 0],
        ),
    ],
)
def test_observations(space, given, expected):
    game = make_game(wrappers.TransformObservation(Walk(), lambda _: given, space))
    assert game.observation_shape == np.shape(expected)
    np.testing.assert_array_equal(game.observe(started(game)), expected)


def test_masks_and_the_environments_own_numbering_of_actions():
    class Masked(Walk):
        action_space = spaces.Discrete(3, start=10)

        def action_masks(self):
            return [False, False, True]

    class Pairs(Walk):
        action_space = spaces.MultiDiscrete([2, 3])

        def pay(self, action):
            return float(action.tolist() == [1, 1])

    class MaskedPairs(Pairs):
        def action_masks(self):
            return [1, 0, 0, 0, 1]  # one for each choice, joined

    for env, best in (Masked(), 12), (Pairs(1), [1, 1]), (MaskedPairs(1), [0, 2]):
        assert np.array_equal(Agent("uct:30", env).act(*env.reset()), best)
    taxi = make_game(env := gym.make("Taxi-v4"))
    mask = env.reset(seed=3)[1]["action_mask"]
    assert list(taxi.legal_actions(started(taxi, 3))) == np.flatnonzero(mask).tolist()


@pytest.mark.parametrize(
    ("sizes", "mask", "legal"),
    [
        (3, np.zeros(3, np.int8), [0]),
        ([2, 3], ([1, 1], [0, 0, 0]), [0, 3]),
        ([2, 3], np.array([[0, 0, 1], [0, 1, 0]]), [2, 4]),
        ([[2, 2], [2, 2]], (([1, 0], [0, 1]), ([1, 0], [1, 1])), [4, 5]),
    ],
)
def test_masks_mean_what_they_do_to_sample(sizes, mask, legal):
    env = Walk()
    env.action_space = spaces.MultiDiscrete(sizes) if sizes != 3 else spaces.Discrete(3)
    env.action_masks = mask
    game = make_game(env)
    assert list(game.legal_actions(started(game))) == legal


class Shrinking(Walk):
    def pay(self, action):
        self.action_space = spaces.Discrete(1)
        return 0


def showing(space, observation):
    return wrappers.TransformObservation(Walk(), lambda _: observation, space)


def choosing(space):
    return wrappers.TransformAction(Walk(), int, space)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (stepping(None, 0, False, True, {}), "observation None does not fit"),
        (stepping(1.5, 0, False, False, {}), "observation 1.5 does not fit"),
        (stepping(1, None, False, False, {}), "reward None"),
        (stepping(1, np.nan, True, False, {}), "reward nan"),
        (stepping(1, 0, False, {}), "step must return"),
        (stepping(1, 0, False, False, {"action_mask": [0, -np.inf]}), "mask must hold 0 or 1"),
        (stepping(1, 0, False, False, {"action_mask": [1]}), "mask has 1 numbers, not 2"),
        (type("Old", (Walk,), {"reset": lambda self, seed: 0})(), "reset must return"),
        (Shrinking(), "action space has changed"),
        (showing(spaces.Box(0, 1, (2, 3)), np.zeros((3, 2))), "does not fit"),
        (showing(spaces.Discrete(10**10), 0), "limit is 1 to 4,194,304"),
        (showing(spaces.MultiBinary([2049, 2048]), 0), "limit is 1 to 4,194,304"),
        (choosing(spaces.MultiDiscrete([256, 256])), "limit is 65,535"),
        (lambda: "CartPole-v1", "function must make"),
    ],
)
def test_a_broken_contract_is_named_and_not_blamed_on_copying(env, words):
    with pytest.raises((GameError, TypeError), match=words) as raised:
        make_game(env)
    assert "copied" not in str(raised.value)


def test_an_exception_of_the_environment_arrives_unchanged():
    with pytest.raises(ZeroDivisionError):
        make_game(type("Faulty", (Walk,), {"pay": lambda self, action: 1 / 0})())


@pytest.mark.parametrize("last", [None, 100])
def test_the_observation_after_the_end_may_be_anything(last):
    env = type("Short", (Walk,), {"step": lambda _, a: (last, np.float32([a]), True, False, {})})()
    assert Agent("uct:30", env, seed=0).act(*env.reset()) == 1


@pytest.mark.parametrize(
    ("space", "said", "axes"),
    [
        (spaces.Box(0, 1, (16, 4, 4)), None, (0, 1, 2)),
        (spaces.Box(0, 1, (8, 8, 8)), None, (0, 1, 2)),
        (spaces.Box(0, 255, (16, 3, 3), np.uint8), None, (0, 1, 2)),
        (spaces.Box(0, 255, (3, 9, 8), np.uint8), None, (0, 1, 2)),
        (spaces.Box(0, 255, (9, 8, 3), np.uint8), None, (2, 0, 1)),
        (spaces.Box(0, 255, (9, 8, 3), np.uint8), False, (0, 1, 2)),
        (spaces.Box(0, 1, (6, 7, 2)), True, (2, 0, 1)),
    ],
)
def test_only_pictures_and_declared_channels_are_moved_to_the_front(space, said, axes):
    env = showing(space, given := space.sample())
    env.channels_last = said
    game = make_game(env)
    expected = np.float32(given).transpose(axes) / space.high.max()
    np.testing.assert_array_equal(game.observe(started(game)), expected)


def test_stacked_frames_come_first():
    frames = showing(spaces.Box(0, 255, (8, 3), np.uint8), np.zeros((8, 3), np.uint8))
    assert make_game(wrappers.FrameStackObservation(frames, 4)).observation_shape == (4, 8, 3)


def test_a_run_of_release_0_2_keeps_the_observations_that_it_was_trained_on(tmp_path):
    """That release moved the last axis of these planes to the front."""
    folder = shutil.copytree(Path(__file__).parent / "data" / "turned_v1", tmp_path / "run")
    env, model = Planes(), pymcts.load_model(folder)
    game, (given, _) = make_game(env), env.reset()
    with torch.no_grad():
        logits = model(torch.tensor(given.transpose(2, 0, 1))[None])[0][0]
    agent = Agent(f"{folder}:0", env)
    agent.act(given)
    for result in agent._mcts.search(), MCTS(game, model, SearchConfig(0)).search(started(game)):
        np.testing.assert_allclose(result.priors, logits.softmax(0), rtol=1e-4)

    settings = {key: value for key, value in TINY.items() if not key.startswith("net.")}
    for out, options in (folder, {}), (tmp_path / "next", {"init": folder}), (tmp_path / "new", {}):
        pymcts.train(env, out, iterations=2, settings=settings, **options)
        is_new = out.name == "new"
        expected = given if is_new else given.transpose(2, 0, 1)
        np.testing.assert_array_equal(samples(out, 2)["observations"][0], expected)
        assert pymcts.load_model(out).spec.channels_last == ([False] if is_new else None)
