"""Continuous actions, which are cut into bins that a model records."""

import json

import gymnasium as gym
import numpy as np
import pytest
from games.walks import Walk, declare, started
from gymnasium import spaces
from training.tiny import TINY

import pymcts
from pymcts import Agent, GameError, make_game
from pymcts.cli.app import main

PENDULUM = "gymnasium:Pendulum-v1:max_episode_steps=5"


class Aim(Walk):
    """It pays most for the action nearest to (0.5, 10)."""

    def __init__(self, space=None, bins=None):
        super().__init__(length=1)
        self.action_space = space or spaces.Box(np.float32([-1, 0]), np.float32([1, 40]))
        self.action_bins = bins

    def pay(self, action):
        assert self.action_space.contains(action)
        return -float(np.abs(np.resize(action, 2) - [0.5, 10]).sum())


@pytest.mark.parametrize(
    ("space", "bins", "expected"),
    [
        (spaces.Box(-3, 3, (1,)), None, [[-3, -2, -1, 0, 1, 2, 3]]),
        (spaces.Box(0, 1, ()), 3, [[0, 0.5, 1]]),
        (spaces.Box(-1, 1, (2, 2), np.float64), None, [[-1, 0, 1]] * 4),
        (spaces.Box(np.float32([0, 4]), np.float32([1, 4])), 2, [[0, 1], [4]]),
        (spaces.Box(1, 3, (1,), np.int64), None, [[1, 2, 3]]),
    ],
)
def test_the_bins_go_from_bound_to_bound(space, bins, expected):
    game = make_game(Aim(space, bins))
    assert game.action_bins == expected
    actions = [game.own_action(action) for action in range(game.num_actions)]
    assert all(map(space.contains, actions))
    assert len({action.tobytes() for action in actions}) == np.prod(list(map(len, expected)))


@pytest.mark.parametrize(
    ("space", "bins", "words"),
    [
        (spaces.Box(-np.inf, 1, (1,)), None, "need bounds"),
        (spaces.Box(0, 1, (7,)), None, "7 dimensions, and the limit is 1 to 6"),
        (spaces.Box(0, 1, (3,)), 100, "1,000,000 actions"),
        (spaces.Box(0, 1, (1,)), 2.5, "action_bins must be"),
        (spaces.MultiBinary(2), None, "wrap it"),
    ],
)
def test_what_cannot_be_cut_is_refused(space, bins, words):
    with pytest.raises(GameError, match=words):
        make_game(Aim(space, bins))


def test_a_discrete_wrapper_may_have_action_bins_of_its_own():
    env = gym.wrappers.DiscretizeAction(gym.make("Pendulum-v1"), 5)
    env.action_bins = np.linspace(-2, 2, 5)
    assert make_game(env).num_actions == 5


def test_a_model_of_discrete_actions_is_refused_for_as_many_bins():
    model = pymcts.nn.make_model(
        make_game(gym.wrappers.DiscretizeAction(gym.make("Pendulum-v1"), 7))
    )
    with pytest.raises(ValueError, match="were not continuous"):
        pymcts.MCTS(make_game(PENDULUM), model)


def test_an_agent_gives_the_environments_own_action():
    env = declare(Aim())
    assert Agent("uct:100", env, seed=0).act(*env.reset()).tolist() == [0.5, 10]


@pytest.mark.parametrize("algorithm", ["alphazero", "muzero"])
def test_a_model_keeps_the_bins_that_it_was_trained_on(tmp_path, capsys, algorithm):
    settings = TINY | {"algorithm": algorithm}
    pymcts.train(f"{PENDULUM},action_bins=2", tmp_path, iterations=1, settings=settings)
    model = pymcts.train(PENDULUM, tmp_path, iterations=2)
    assert model.spec.action_bins == [[-2, 2]]
    heir = pymcts.train(PENDULUM, tmp_path / "heir", iterations=1, init=tmp_path, settings=settings)
    assert heir.spec.action_bins == [[-2, 2]]

    env = gym.make("Pendulum-v1")
    agent = Agent(tmp_path, env)
    assert {abs(agent.act(*env.reset(seed=seed)).item()) for seed in range(8)} == {2}

    capsys.readouterr()
    for name in PENDULUM, f"{PENDULUM},action_bins=2":
        assert main(["evaluate", name, str(tmp_path), "--games", "2", "--seed", "0", "--json"]) == 0
    plain, declared = capsys.readouterr().out.replace("}\n{", "}\0{").split("\0")
    assert json.loads(plain)["mean_return"] == json.loads(declared)["mean_return"]

    # A search gives the numbers of actions, which would mean others in this game.
    with pytest.raises(ValueError, match="action_bins=2"):
        pymcts.MCTS(game := make_game(PENDULUM), model).search(started(game))
    with pytest.raises(pymcts.Error, match="go from -2 to 2"):
        Agent(tmp_path, gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1)))
