"""Generated environments, in a plain loop and through pymcts: the two are equal, or it refuses."""

import pickle
import random

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from pymcts import CHANCE, Agent, GameError, make_game

CELLS, LENGTH, EPISODES = 5, 4, 12
DICE = "np_random", "seed", "random", "np.random", "constructor"
CARRIED = "level", "late level", "wear", "log"


class Token:
    def __init__(self, cell):
        self.cell, self.is_taken = cell, False


class World(gym.Env):
    """A ring with tokens to collect. With a `secret`, the last step pays for guessing a bit.

    `slips` makes its moves random, and `carried` is what one episode leaves to the next.
    """

    observation_space = spaces.Box(0, 1, (CELLS + 2,))

    def __init__(self, holder, secret, slips, carried, actions):
        self.holder, self.secret, self.slips, self.carried = holder, secret, slips, carried
        self.action_space = spaces.Discrete(actions)
        self.episodes, self.wear, self.log = 0, 0, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += self.carried in ("level", "late level")
        self.cell = self.episodes // (9 if self.carried == "late level" else 1) % CELLS
        self.tokens = self.holder([Token(1), Token(3)])
        self.steps, self.bit = 0, self.secret and self.draw(seed)
        return self.see(), {}

    def see(self):
        left = sum(token.cell for token in self.tokens if not token.is_taken)
        return np.float32([*np.eye(CELLS)[self.cell], self.steps / LENGTH, left / 4])

    def step(self, action):
        slip = self.slips and self.has_slipped()
        self.cell, self.steps = (self.cell + action + slip) % CELLS, self.steps + 1
        self.wear += action * (self.carried == "wear")
        self.log += [action] * (self.carried == "log")
        reward = -self.wear / 100
        for token in self.tokens:
            reward += token.cell == self.cell and not token.is_taken
            token.is_taken |= token.cell == self.cell
        if self.secret and self.steps == LENGTH:
            reward += 10 * (action == self.bit)
        return self.see(), reward, self.steps == LENGTH, False, {}


class RandomWorld(World):
    """Has the dice that a `secret` and `slips` need."""

    def __init__(self, *settings):
        super().__init__(*settings)
        self.first_bit = random.Random(1).randrange(2)

    def draw(self, seed):
        if self.secret == "constructor":
            return self.first_bit
        sources = {"np_random": self.np_random, "random": random, "np.random": np.random}
        return int(sources.get(self.secret, random.Random(seed)).random() < 0.5)

    def has_slipped(self):
        return self.np_random.random() < 0.3


class Bonus(gym.Wrapper):
    """Pays for an action that this episode has not seen."""

    def reset(self, **options):
        self.seen = set()
        return super().reset(**options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        reward += action not in self.seen
        self.seen.add(action)
        return observation, reward, *rest


def unbounded(env):
    """pymcts then leaves the numbers as they are."""
    space = spaces.Box(-np.inf, np.inf, (int(np.prod(env.observation_space.shape)),))
    return wrappers.TransformObservation(env, np.ravel, space)


WRAPPERS = [
    Bonus,
    wrappers.RecordEpisodeStatistics,
    lambda env: wrappers.TimeLimit(env, LENGTH - 1),
    lambda env: wrappers.FrameStackObservation(env, 2),
    lambda env: wrappers.DelayObservation(env, 1),
    lambda env: wrappers.TransformReward(env, lambda reward: reward + env.unwrapped.cell),
    lambda env: wrappers.StickyAction(env, 0.3),
    lambda env: wrappers.NormalizeReward(env) if env.unwrapped.carried else env,
]


def generated(seed):
    rng = random.Random(seed)

    def perhaps(choices, share):
        return rng.choice(choices) if rng.random() < share else None

    holder = rng.choice([list, set, tuple, dict.fromkeys])
    secret, slips = perhaps(DICE, 0.3), rng.random() < 0.2
    kind = RandomWorld if secret or slips else World
    env = kind(holder, secret, slips, perhaps(CARRIED, 0.4), 2)
    env.action_space = spaces.Discrete(rng.choice([2, 3]))  # after its constructor
    for wrap in rng.sample(WRAPPERS, rng.randrange(3)):
        env = wrap(env)
    env = unbounded(env)
    is_delayed = "Delay" in str(env)
    if not (env.unwrapped.secret or is_delayed) and rng.random() < 0.5:
        env.perfect_information = True
    return env


def plain_episode(env, seed):
    random.seed(seed), np.random.seed(seed)
    rng, (observation, _), is_over = random.Random(seed), env.reset(seed=seed), False
    steps = []
    while not is_over:
        seen, action = observation.tolist(), rng.randrange(env.action_space.n)
        observation, reward, terminated, truncated, _ = env.step(action)
        steps.append((seen, float(reward), truncated and not terminated))
        is_over = terminated or truncated
    return steps


def played_episode(game, seed):
    rng, state, steps = random.Random(seed), game.next_state(game.initial_state(), seed), []
    while not game.is_terminal(state):
        seen, action = game.observe(state).tolist(), rng.randrange(game.num_actions)
        if not game.is_single:
            game.next_state(state, 0)  # which must leave no trace
        state = game.next_state(state, action)
        assert game.player(state) != CHANCE
        steps.append((seen, game.rewards(state)[0], game._is_truncated(state)))
    return steps


def described(env):
    """All of the user's object, with every token in the order of its cell."""
    world = dict(vars(env.unwrapped))
    tokens = sorted((token.cell, token.is_taken) for token in world.pop("tokens", ()))
    return tokens, pickle.dumps({name: each for name, each in world.items() if name != "holder"})


@pytest.mark.parametrize("seed", range(40))
def test_episodes_equal_those_of_a_plain_loop_or_are_refused(seed):
    env = generated(seed)
    before = described(env)
    try:
        game = cloudpickle.loads(cloudpickle.dumps(make_game(env)))
    except GameError:
        assert env.unwrapped.carried == "wear" or "NormalizeReward" in str(env)
        return
    views = [game.without_copies()] + [game] * (not game.why_unsearchable and not game.is_random)
    played = [[played_episode(view, number) for number in range(EPISODES)] for view in views]
    assert described(env) == before
    assert played == [[plain_episode(env, number) for number in range(EPISODES)]] * len(views)


@pytest.mark.parametrize("seed", range(40))
def test_an_agent_reads_no_secret_and_changes_nothing_or_is_refused(seed):
    env = generated(seed)
    world = env.unwrapped
    try:
        agent = Agent("uct:20", env, seed=0)
    except GameError:
        is_random = world.secret or world.slips or "Sticky" in str(env)
        is_declared = hasattr(env, "perfect_information")
        assert world.carried or (is_random and not is_declared)
        return
    assert not world.secret
    (observation, info), is_over = env.reset(seed=seed), False
    while not is_over:
        before = described(env)
        action = agent.act(observation, info)
        assert described(env) == before
        observation, _, terminated, truncated, info = env.step(action)
        is_over = terminated or truncated
