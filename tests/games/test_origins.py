"""A secret that no reset draws is still a secret, and an environment's own rules are none."""

import collections
import dataclasses
import enum
import logging
import math
import os
import random
from random import randrange

import gymnasium as gym
import numpy as np
import pytest
from games.walks import Walk, declare
from gymnasium import wrappers

from pymcts import MCTS, Agent, GameError, make_game

SERIES = np.random.default_rng(0).normal(size=8)
SHARED_DICE = np.random.default_rng()


class Given(Walk):
    def __init__(self, data):
        self.length, self.data = 3, data


class GivenAndCut(Walk):
    def __init__(self, frame=None):
        self.length, self.prices = 3, np.arange(7) if frame is None else frame[1:]


def drawn(draw):
    """Its constructor draws one bit."""
    return type("Door", (Walk,), {"__init__": lambda self: set_up(self, draw(self))})()


def set_up(env, secret):
    env.length, env.secret = 3, int(secret)


def rarely(draw):
    """It draws in a step that random play does not reach."""
    return type("Rare", (Walk,), {"pay": lambda self, _: draw() if self.place == 50 else 0})()


def importing(_env):
    import secrets

    return secrets.randbits(1)


def loading(_env):
    with open(__file__) as file:  # noqa: PTH123
        return len(file.read())


class Bonus(gym.RewardWrapper):
    def __init__(self, env, bonuses):
        super().__init__(env)
        self.bonuses = bonuses

    def reward(self, reward):
        return reward + self.bonuses[0]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Given(SERIES), r"Given\.data holds a table"),
        (Given({"close": SERIES.tolist()}), r"Given\.data holds a table"),
        (Given({f"2020-01-0{day}": day for day in range(1, 9)}), r"Given\.data holds a table"),
        (Given(list("UDDUDU")), r"Given\.data holds a table"),
        (Given(SERIES.tobytes()), r"Given\.data holds a table"),
        (Given(np.resize(SERIES, (4, 4)).tolist()), r"Given\.data holds a table"),
        (Given(lambda day: SERIES[day]), r"Given\.data reads a table"),
        (GivenAndCut(SERIES), r"GivenAndCut\.prices holds a table"),
        (type("Stock", (Walk,), {"prices": tuple(SERIES)})(), r"Stock\.prices reads a table"),
        (type("Stock", (Walk,), {"pay": lambda s, _: SERIES[s.place]})(), r"pay reads a table"),
        (drawn(lambda _: random.randrange(2)), "uses random"),
        (drawn(lambda _: randrange(2)), "uses random"),
        (drawn(lambda _: np.random.default_rng(0).integers(2)), "uses random"),
        (drawn(lambda env: env.np_random.integers(2)), "uses np_random"),
        (drawn(lambda _: gym.spaces.Discrete(2).sample()), "uses sample"),
        (drawn(importing), "uses secrets"),
        (drawn(loading), "uses open"),
        (rarely(lambda: SHARED_DICE.integers(2)), "uses numpy.random"),
        (rarely(lambda: np.random.default_rng().integers(2)), "uses random"),
        (rarely(lambda: os.urandom(1)[0]), "uses (os|posix)"),
        (Bonus(gym.make("CartPole-v1"), SERIES), r"Bonus\.bonuses holds a table"),
        (wrappers.TransformReward(gym.make("CartPole-v1"), lambda _: SERIES[0]), "reads a table"),
    ],
)
def test_what_may_have_been_drawn_or_loaded_needs_the_declaration(env, words):
    with pytest.raises(GameError, match=rf"{words}.*env\.perfect_information = True"):
        MCTS(make_game(env))
    MCTS(make_game(declare(env)))


def test_data_that_is_loaded_after_the_agent_was_made_is_refused():
    agent = Agent("uct:5", env := Given(None), seed=0)
    agent.act(*env.reset())
    env.data = SERIES
    with pytest.raises(GameError, match=r"Given\.data holds a table"):
        agent.act(*env.reset())


def test_a_log_that_grows_in_the_users_loop_is_no_data():
    class Logging(Given):
        def pay(self, action):
            self.data.append(len(self.data))
            return action

    agent = Agent("uct:10", env := Logging([]), seed=0)
    for _ in range(6):
        env.step(agent.act(*env.reset()))
    assert env.data == list(range(6))


def test_dice_that_no_seed_reaches_are_refused_in_the_step_that_rolls_them():
    agent = Agent("uct:20", env := declare(rarely(SHARED_DICE.random)), seed=0)
    env.reset()
    env.place, env.length = 48, 60
    with pytest.raises(GameError, match="randomness is kept elsewhere"):
        agent.act(48)


class Turn(enum.IntEnum):
    DOWN, RIGHT = range(2)


Tile = enum.Enum("Tile", "WALL FLOOR GEM GOAL START")


@dataclasses.dataclass
class Gem:
    cell: tuple
    tile: Tile = Tile.GEM


Offset = collections.namedtuple("Offset", "down right")
OFFSETS = {Turn.DOWN: Offset(1, 0), Turn.RIGHT: Offset(0, 1)}
LOG = logging.getLogger(__name__)


class Maze(gym.Env):
    """Only a first step to the right leads to the gems."""

    metadata = {"render_modes": ["human"], "render_fps": 4}  # noqa: RUF012
    LEGEND = "wall", "floor", "gem", "goal", "start"

    def __init__(self, size=6, goal=(0, 5), render_mode=None, cost=0.0, name="maze"):
        self.size, self.goal, self.render_mode = size, goal, render_mode
        self.walls = np.zeros((size, size), bool)
        self.walls[1:] = True
        self.observation_space = gym.spaces.Box(0, size, (2,))
        self.action_space = gym.spaces.Discrete(len(Turn))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.trail = (0, 0), collections.deque(maxlen=9)
        self.gems = [Gem((0, column)) for column in range(self.size)]
        return np.float32(self.cell), {}

    def step(self, action):
        self.cell = tuple(np.add(self.cell, OFFSETS[Turn(action)]).tolist())
        LOG.debug("at %s", self.cell)
        reward = math.sqrt(sum(gem.cell == self.cell for gem in self.gems))
        is_over = self.walls[self.cell] or self.cell == self.goal
        return np.float32(self.cell), reward, is_over, False, {}

    def _render_frame(self):
        import time

        time.sleep(SERIES[0])


@pytest.mark.parametrize(
    "env",
    [
        Maze(),
        Maze(7, goal=(0, 6)),
        wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(Maze(), 9)),
        wrappers.TransformReward(Maze(), lambda reward: np.clip(reward, 0, 0.5)),
    ],
)
def test_tables_that_its_own_code_builds_are_rules(env):
    given = env.reset()
    assert Agent("uct:20", env, seed=0).act(*given) == Turn.RIGHT
