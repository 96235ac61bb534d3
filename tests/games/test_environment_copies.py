"""What pymcts plays is the user's environment, and their own object stays as it is."""

import copy
import ctypes
import functools
import pickle
import threading

import gymnasium as gym
import numpy as np
import pygame
import pytest
from games.walks import Walk, declare, own_loop, returns, sent, started
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from training.tiny import run

import pymcts
from pymcts import MCTS, Agent, GameError, SearchConfig, Uniform, make_game
from pymcts.arena import Player


def test_wrappers_are_kept_and_the_users_environment_is_left_alone():
    env = wrappers.TimeLimit(wrappers.TransformReward(Walk(50), lambda reward: -2 * reward), 4)
    assert returns(make_game(env)) == [-8]
    assert vars(env.unwrapped) == {"length": 50}
    assert env.action_space._np_random is None


class Coin:
    def __init__(self):
        self.worth = 1


class Purse(Walk):
    """Action 1 collects a coin, which pays only once."""

    def pay(self, action):
        paid = 0
        for coin in self.coins() if action else ():
            paid, coin.worth = paid + coin.worth, 0
        return paid


def purse(hold, coins):
    class Held(Purse):
        def reset(self, **options):
            self.held = hold(Coin())
            return super().reset(**options)

        def coins(self):
            return coins(self.held)

    return Held()


class Viewed(Walk):
    def __init__(self):
        super().__init__()
        self.board = np.ones((2, 2))
        self.corner = self.board[::-1, 1]

    def reset(self, **options):
        self.board[:] = 1
        return super().reset(**options)

    def pay(self, action):
        paid = action * self.board[1, 1]
        self.corner[0] -= paid
        return paid


class OnItsClass(Walk):
    left = [1]  # noqa: RUF012

    def reset(self, **options):
        self.left[0] = 1
        return super().reset(**options)

    def pay(self, action):
        paid = action * self.left[0]
        self.left[0] -= paid
        return paid


def patched():
    env = purse(lambda coin: [coin], list)
    step = env.step
    env.step = functools.wraps(step)(lambda action: step(action))
    return env


@pytest.mark.parametrize(
    "env",
    [
        purse(lambda coin: {coin: "key"}, list),
        purse(lambda coin: {(coin,): "key"}, lambda held: next(iter(held))),
        purse(lambda coin: {coin}, list),
        purse(lambda coin: (coin, threading.Lock()), lambda held: held[:1]),
        Viewed(),
        OnItsClass(),
        patched(),
    ],
)
def test_a_search_neither_spends_nor_repeats_the_real_environments_coin(env):
    agent = Agent("uct:40", env, seed=0)
    assert own_loop(env, agent.act) == 1
    assert returns(make_game(env), 2, action=1) == [1, 1]


def test_copies_never_draw_on_the_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env, frames = gym.make("CartPole-v1", render_mode="human"), []
    observation, _ = env.reset(seed=0)
    monkeypatch.setattr(type(env.unwrapped), "render", lambda self: frames.append(self))
    env.step(Agent("uct:5", env).act(observation))
    assert frames == [env.unwrapped]
    env.close()


def test_sprites_are_copied_and_the_users_surface_is_not_drawn_on():
    class Sprites(Walk):
        def reset(self, **options):
            self.screen, self.coins = pygame.Surface((1, 1)), pygame.sprite.Group()
            pygame.sprite.Sprite(self.coins)
            return super().reset(**options)

        def pay(self, action):
            self.screen.fill("white")
            return sum(coin.kill() or 1 for coin in self.coins if action)

    env = Sprites(1)
    assert Agent("uct:20", env, seed=0).act(*env.reset()) == 1
    assert (len(env.coins), env.screen.get_at((0, 0))) == (1, pygame.Color("black"))


def test_a_window_on_a_large_array_is_copied_alone():
    env = Walk()
    env.window = np.zeros(100_000)[:3]
    assert started(make_game(env)).instance.env.window.base is None


def test_a_function_that_reads_the_environment_reads_its_copy():
    inner, scope = Walk(), {"named": Walk(), "held": {"env": Walk()}}
    exec("def place(): return [each.place for each in held.values()][0]", scope)
    for env, pay in (
        (inner, lambda reward: 10 * inner.place),
        (scope["named"], eval("lambda reward: 10 * named.place", scope)),
        (scope["held"]["env"], eval("lambda reward: 10 * place()", scope)),
    ):
        assert returns(sent(make_game(wrappers.TransformReward(env, pay)))) == [60]
        assert not hasattr(env, "place")


def test_a_method_that_would_read_the_real_environment_is_refused():
    inner = Walk()

    class Peeking(gym.RewardWrapper):
        def reward(self, reward):
            return inner.place

    inner.reset()
    with pytest.raises(GameError, match="would still reach your own object"):
        returns(make_game(Peeking(inner)))


class Forgetful(Walk, EzPickle):
    def __init__(self, is_opaque=False):
        Walk.__init__(self)
        EzPickle.__init__(self, is_opaque)
        self.world = ctypes.pointer(ctypes.c_int()) if is_opaque else None


@pytest.mark.parametrize("is_opaque", [False, True])
def test_attributes_that_deepcopy_would_drop_are_kept(is_opaque):
    env = Forgetful(is_opaque)
    env.length = 7
    assert copy.deepcopy(env).length == 3
    game = make_game(wrappers.TransformReward(env, lambda reward: 2 * reward))
    assert returns(game, 2) == returns(sent(game), 2) == [14, 14]
    assert not hasattr(env, "place")


def test_a_copy_never_closes_what_the_original_holds():
    closed = []

    class Handle:
        def __del__(self):
            closed.append(self)

    env = type("Closing", (Walk,), {"__del__": lambda self: closed.append(self)})()
    assert returns(make_game(env)) == [3]
    env.handle = Handle()
    with pytest.raises(GameError, match="holds a Handle"):
        MCTS(make_game(env))
    assert not closed


class Native(Walk):
    """Action 1 collects a coin, which is kept in memory that cannot be copied."""

    def __init__(self):
        super().__init__()
        self.coin = ctypes.pointer(ctypes.c_int())

    def reset(self, **options):
        self.coin[0] = 1
        return super().reset(**options)

    def pay(self, action):
        paid = action * self.coin[0]
        self.coin[0] -= paid
        return paid * self.place


class Simulator(Native):
    perfect_information = True

    def snapshot(self):
        return self.coin[0]

    def restore(self, snapshot):
        self.coin[0] = snapshot


def test_what_cannot_be_copied_is_played_only_in_instances_from_a_function():
    with pytest.raises(GameError, match=r"cannot be copied.*snapshot\(\)"):
        MCTS(game := make_game(env := Native()))
    with pytest.raises(GameError, match="Pass a function that makes one"):
        returns(game)
    assert not hasattr(env, "place")
    assert returns(make_game(Native), 3, action=1) == [1, 1, 1]


def test_an_environment_that_only_steps_forward_replays_to_go_back():
    game = make_game(Native)
    second = game.next_state(first := started(game), 1)
    game.next_state(second, 0)
    assert game.rewards(game.next_state(first, 1)) == (1,)


def test_a_simulator_is_searched_by_its_snapshots_and_put_back(tmp_path):
    env = Simulator()
    assert own_loop(env, Agent("uct:100", env, seed=0).act) == 3
    env.reset(), env.step(0)
    run(tmp_path, 1, {"threads": 2}, env)
    assert pymcts.load_model(tmp_path).spec.algorithm == "alphazero"
    assert (env.place, env.coin[0]) == (1, 1)
    assert returns(sent(make_game(Simulator)), 2, action=1) == [1, 1]


def test_a_snapshot_that_misses_something_is_caught():
    with pytest.raises(GameError, match="kept elsewhere"):
        MCTS(make_game(type("Lossy", (Simulator,), {"restore": lambda *_: None})()))


def test_a_snapshot_that_holds_the_dice_does_not_reveal_them():
    class Tossing(Walk):
        def pay(self, action):
            return float(action == self.np_random.integers(2))

        def snapshot(self):
            return pickle.dumps(self.np_random)

        def restore(self, snapshot):
            self.np_random = pickle.loads(snapshot)

    env = declare(Tossing(1))
    config = SearchConfig(200, rule=pymcts.PUCT(50))
    agent = Agent(Player("wide", Uniform(), config), env, seed=0)
    agent.act(*env.reset(seed=0))
    values = [each.q for each in agent._mcts.root.children.values()]
    assert values == pytest.approx([0.5, 0.5], abs=0.2)


def test_instances_that_share_their_state_are_played_one_at_a_time():
    class Shared(Walk):
        def reset(self, **options):
            Shared.total = 0
            return super().reset(**options)

        def pay(self, action):
            Shared.total += 1
            return Shared.total

    with pytest.raises(GameError, match="kept elsewhere"):
        MCTS(game := make_game(Shared()))
    assert returns(game, 3) == [6, 6, 6]
