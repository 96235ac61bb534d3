"""`solve` on a game for one."""

import json
import random
from itertools import permutations
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from cards import Guess

import pymcts
from pymcts import GameError, Rollout, Uniform, solve
from pymcts.cli.app import main

SHOP = f"{Path(__file__).parents[2]}/examples/flow_shop.cpp"
each_evaluator = pytest.mark.parametrize("evaluator", [Rollout(), Uniform()], ids=str)


class Order(pymcts.Game):
    """Puts items in order. It notes each ending that it is asked for."""

    num_players, value_range, step_rewards, discount = 1, None, True, 0.9

    def __init__(self, items):
        self.num_actions, self.endings = items, set()
        self.pay = np.random.default_rng(0).normal(size=(items, items))

    def initial_state(self):
        return ()

    def next_state(self, state, action):
        if self.is_terminal(state := (*state, action)):
            self.endings.add(state)
        return state

    def legal_actions(self, state):
        return [item for item in range(self.num_actions) if item not in state]

    def player(self, state):
        return 0

    def is_terminal(self, state):
        return len(state) == self.num_actions

    def rewards(self, state):
        return [self.pay[state[-2:]] if len(state) > 1 else 0]

    def total(self, order):
        return sum(self.discount**n * self.rewards(order[: n + 1])[0] for n in range(len(order)))


@each_evaluator
def test_it_returns_the_best_that_it_met_and_the_next_best(evaluator):
    game = Order(9)
    best = solve(game, evaluator, simulations=300, seed=0)
    found, met = [best, *best.runners_up], sorted(game.endings, key=game.total, reverse=True)
    assert [each.state for each in found] == [tuple(each.actions) for each in found] == met[:5]
    assert [each.total for each in found] == pytest.approx(list(map(game.total, met[:5])))
    assert 250 < best.simulations <= 300


@each_evaluator
def test_it_finds_the_optimum_of_a_small_problem_from_any_state(evaluator):
    game = Order(7)
    best = max((order for order in permutations(range(7)) if order[0] == 3), key=game.total)
    assert solve(game, evaluator, simulations=3000, state=(3,), seed=0).actions == list(best[1:])


def test_rollouts_come_near_the_optimum_of_taillards_first_flow_shop():
    assert -1300 <= solve(pymcts.make_game(SHOP), simulations=60_000, seed=0).total <= -1278


def test_threads_change_no_result(monkeypatch):
    monkeypatch.setattr("pymcts.solving.sequences._ROLLOUTS_PER_RUN", 1000)
    game = pymcts.make_game(SHOP)
    first, second = (solve(game, simulations=3001, seed=1, threads=n) for n in (1, 2))
    assert first == second
    assert first.simulations == 3001


@each_evaluator
def test_ctrl_c_keeps_the_best_so_far(evaluator):
    class Stopped(Order):
        def legal_actions(self, state):
            if len(self.endings) == 3 and not stops:
                stops.append(state)
                raise KeyboardInterrupt
            return super().legal_actions(state)

    game, stops = Stopped(8), []
    best = solve(game, evaluator, seconds=100, seed=0)
    assert (best.interrupted, best.state) == (True, max(game.endings, key=game.total))


def test_progress_is_told_of_each_new_best():
    told = []
    best = solve(
        Order(9), Uniform(), simulations=500, seed=0, on_progress=lambda *x: told.append(x)
    )
    totals = [total for _, total in told]
    assert totals == sorted(set(totals))
    assert len(totals) > 1
    assert totals[-1] == pytest.approx(best.total)


@each_evaluator
def test_what_no_sequence_can_solve_is_refused(evaluator):
    class Dice(Order):
        def player(self, state):
            return pymcts.CHANCE if len(state) == 2 else 0

        def chance_outcomes(self, state):
            return [(self.legal_actions(state)[0], 1.0)]

    class Noisy(Order):
        def rewards(self, state):
            return [random.random()]

    for game, error, reason in [
        (Dice(4), GameError, "chance moves"),
        (Noisy(4), GameError, "two results"),
        (Guess(), ValueError, "for one player"),
    ]:
        with pytest.raises(error, match=reason):
            solve(game, evaluator, simulations=50)


def test_the_command_prints_solutions_that_replay(capsys):
    name = f"{SHOP}:jobs=6"
    assert main(["solve", name, "--simulations", "900", "--moves", "2", "--json"]) == 0
    game, found = pymcts.make_game(name), json.loads(capsys.readouterr().out)["solutions"]
    for solution in found:
        state = game.initial_state()
        for action in 2, *solution["actions"]:
            state = game.next_state(state, action)
        assert game.rewards(state) == [solution["total"]]
    assert len(found) == 3


class Pick(Order):
    """One move."""

    def __init__(self, rewards):
        super().__init__(len(rewards))
        self._rewards = rewards

    def is_terminal(self, state):
        return bool(state)

    def rewards(self, state):
        return [self._rewards[state[0]] if state else 0]


@each_evaluator
def test_it_tries_more_than_the_first_good_endings(evaluator):
    game = Pick([action * 37 % 200 for action in range(200)])
    assert solve(game, evaluator, simulations=3000, seed=0).total == 199


def test_rewards_that_float32_cannot_hold_are_named():
    with pytest.raises(GameError, match="too small for float32"):
        solve(Pick([1e-50, 2e-50]), simulations=10)


@each_evaluator
def test_an_environment_with_certain_steps_is_solved_from_its_reset(evaluator):
    options = {"desc": ["SFF", "FHG"], "is_slippery": False, "max_episode_steps": 5}
    game = pymcts.make_game(gym.make("FrozenLake-v1", **options))
    best = solve(game, evaluator, simulations=3000, seed=5)
    (env := gym.make("FrozenLake-v1", **options)).reset(seed=5)
    rewards = [env.step(game.own_action(action))[1] for action in best.actions]
    assert (rewards, best.total) == ([0, 0, 1], pytest.approx(0.99**2))
    with pytest.raises(GameError, match="chance moves"):
        solve(pymcts.make_game("gymnasium:FrozenLake-v1"), evaluator, simulations=10)


def test_the_command_starts_an_environment_from_its_seed(capsys):
    name, words = "gymnasium:CartPole-v1:max_episode_steps=6", ["--simulations", "50", "--json"]
    assert main(["solve", name, "--seed", "3", *words]) == 0
    assert len(json.loads(capsys.readouterr().out)["solutions"][0]["actions"]) == 6
