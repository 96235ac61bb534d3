"""Small environments and helpers for the tests of the adapters."""

import cloudpickle
import gymnasium as gym
import numpy as np
import pettingzoo
from gymnasium import spaces

from pymcts import CHANCE
from pymcts.arena import Player
from pymcts.arena.solo import play_alone


def started(game, seed=0):
    state = game.initial_state()
    return game.next_state(state, seed) if game.player(state) == CHANCE else state


def constant(game, value=0.0):
    return lambda rows: (np.zeros((len(rows), game.num_actions)), np.full(len(rows), value))


def sent(game):
    return cloudpickle.loads(cloudpickle.dumps(game))


def returns(game, episodes=1, action=0):
    return play_alone(game, Player("", choose=lambda _: action), range(episodes), 99, 0, 1).returns


def own_loop(env, act):
    (observation, info), total, is_over = env.reset(seed=0), 0, False
    while not is_over:
        observation, reward, is_over, _, info = env.step(act(observation, info))
        total += reward
    return total


def declare(env):
    env.perfect_information = True
    return env


class Walk(gym.Env):
    """Each step pays 1. It ends after `length` of them."""

    observation_space, action_space = spaces.Discrete(100), spaces.Discrete(2)

    def __init__(self, length=3):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place += 1
        return self.place, self.pay(action), self.place == self.length, False, {}

    def pay(self, action):
        return 1.0


def stepping(*given):
    return type("Odd", (Walk,), {"step": lambda self, action: given})()


class Planes(gym.Env):
    """One step, from three planes of 3x3. data/turned_v1 was trained on it."""

    observation_space, action_space = spaces.Box(0, 1, (3, 3, 3)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.planes(), {}

    def step(self, action):
        return self.planes(), float(action), True, False, {}

    def planes(self):
        return np.linspace(0, 1, 27, dtype=np.float32).reshape(3, 3, 3)


class Pile(pettingzoo.AECEnv):
    """Take one or two stones in turn. Whoever takes the last one wins."""

    def __init__(self, stones=5):
        self.metadata, self.possible_agents = {"name": "pile"}, ["a", "b"]
        self.size, self.seen, self.takes = stones, spaces.Discrete(stones + 1), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.takes

    def observe(self, agent):
        return self.stones

    def reset(self, seed=None, options=None):
        self.agents, self.stones = self.possible_agents[:], self.size
        self.agent_selection, self.infos = "a", {agent: {} for agent in self.agents}
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        self.stones = max(self.stones - action - 1, 0)
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        self.rewards = dict.fromkeys(self.agents, 0) | self.pay(mover, action)
        if not self.stones:
            self.terminations = dict.fromkeys(self.agents, True)
        self.settle(mover)

    def pay(self, mover, action):
        return {} if self.stones else {mover: 1, self.agent_selection: -1}

    def settle(self, mover):
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
