"""What one episode leaves to the next carries over as in the user's loop, or is refused."""

import gymnasium as gym
import numpy as np
import pytest
from games.walks import Walk, own_loop, returns, started
from gymnasium import wrappers
from training.tiny import run, samples

from pymcts import MCTS, Agent, GameError, make_game
from pymcts.games.playthrough import Playthrough

MUZERO = {"search.simulations": 2}


class Levels(Walk):
    """Pays the number of its level, which changes after every so many episodes."""

    def __init__(self, every):
        super().__init__(length=1)
        self.every, self.episodes = every, 0

    def reset(self, **options):
        self.level, self.episodes = self.episodes // self.every, self.episodes + 1
        return super().reset(**options)

    def pay(self, action):
        return self.level


@pytest.mark.parametrize("every", [1, 100])
def test_episodes_go_on_from_each_other(every):
    env = Levels(every)
    assert returns(make_game(env), 102) == [number // every for number in range(102)]
    assert env.episodes == 0


def test_training_meets_every_level(tmp_path):
    run(tmp_path, 1, MUZERO | {"threads": 2}, Levels(1))
    assert samples(tmp_path, 1)["steps"][:, 1].diff().tolist() == [1] * 5


def test_a_count_of_episodes_stops_only_the_searches_that_would_begin_one():
    env = Levels(100)
    with pytest.raises(GameError, match=r"Levels\.episodes carries.*independent_episodes = True"):
        MCTS(make_game(env))
    assert Agent("uct:5", env).act(*env.reset()) in (0, 1)
    env.independent_episodes = True
    MCTS(make_game(env))
    env.every = 1
    with pytest.raises(GameError, match="declares independent_episodes, but"):
        make_game(env)


def test_interleaved_episodes_each_keep_their_level():
    game = make_game(Levels(1))
    first, second = (Playthrough.start(game).after(0) for _ in range(2))
    assert [line.after(0).returns for line in (first, second, first)] == [(0,), (1,), (0,)]


def test_a_leftover_that_the_next_episode_overwrites_is_harmless():
    class Remembering(Walk):
        def __init__(self):
            self.length, self.last_action = 90, 0

        def pay(self, action):
            self.last_action = action
            return 1

    MCTS(game := make_game(Remembering()))
    assert returns(game, action=1) == [90]


class Curriculum(Walk):
    """Moves on a level once it is solved, which random play never does."""

    def __init__(self):
        self.length, self.level = 30, 0

    def reset(self, **options):
        self.right = 0
        return super().reset(**options)

    def pay(self, action):
        self.right += action
        self.level += self.right == self.length
        return self.level * (self.right == self.length)


def test_what_only_success_carries_over_is_refused_then_or_played_in_turn():
    with pytest.raises(GameError, match=r"Curriculum\.level carries.*independent_episodes = False"):
        returns(make_game(env := Curriculum()), 3, action=1)
    env.independent_episodes = False
    assert returns(make_game(env), 3, action=1) == [1, 2, 3]


class Centred(gym.RewardWrapper):
    mean = 0.0

    def reward(self, reward):
        self.mean += (reward - self.mean) / 10
        return reward - self.mean


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (wrappers.NormalizeObservation, "update_running_mean"),
        (wrappers.NormalizeReward, "update_running_mean"),
        (Centred, "depend on how the earlier ones were played"),
    ],
)
def test_running_statistics_are_refused(wrap, words):
    with pytest.raises(GameError, match=words):
        make_game(wrap(gym.make("CartPole-v1")))


def test_frozen_statistics_are_those_of_the_users_loop():
    env = wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    own_loop(env, lambda *_: 0)
    env.update_running_mean = False
    MCTS(game := make_game(env))
    np.testing.assert_array_equal(game.observe(started(game, 5)), env.reset(seed=5)[0])
