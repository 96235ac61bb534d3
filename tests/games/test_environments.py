"""An environment as a game: its steps, its chance, its time limits and the commands."""

import pickle
import random
import warnings

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from games.walks import Walk, constant, declare, started, stepping
from gymnasium import spaces, wrappers

import pymcts
from pymcts import (
    CHANCE,
    MCTS,
    PUCT,
    Agent,
    PlayConfig,
    SearchConfig,
    Uniform,
    make_game,
)
from pymcts.arena import Player
from pymcts.arena.solo import play_alone
from pymcts.cli.app import main
from pymcts.games.registry import describe_game
from pymcts.search.config import TrialPlay


def test_cartpole_steps_as_the_real_one_does_and_never_asks_chance():
    game, env = make_game("gymnasium:CartPole-v1"), gym.make("CartPole-v1")
    state, (seen, _), is_over = started(game, 5), env.reset(seed=5), False
    while not is_over:
        assert game.player(state) == 0
        np.testing.assert_allclose(game.observe(state)[[1, 3]], seen[[1, 3]])
        game.next_state(state, 0)  # which must leave no trace
        state, (seen, reward, is_over, *_) = game.next_state(state, 1), env.step(1)
        assert (game.rewards(state), game.is_terminal(state)) == ((reward,), is_over)


@pytest.mark.parametrize(
    "name",
    [
        "gymnasium:Acrobot-v1",
        "gymnasium:FrozenLake-v1:map_name=8x8",
        "gymnasium:Taxi",
        "pettingzoo:connect_four_v3",
        "pettingzoo:classic/tictactoe-v3",
    ],
)
@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_they_pass_the_checker_and_the_audit_and_can_be_sent(name):
    game = cloudpickle.loads(cloudpickle.dumps(make_game(name)))
    assert describe_game(game) == name
    assert pymcts.check_game(game, games=1).plies > 2
    play = TrialPlay(max_moves=30)
    pymcts.self_play(game, constant(game), SearchConfig(3), games=2, play=play, audit=True)


def test_the_slippery_lake_has_its_three_outcomes_a_third_each():
    game = make_game("gymnasium:FrozenLake-v1")
    mcts = MCTS(game, Uniform(), SearchConfig(600), seed=0)
    mcts.search(started(game))
    outcomes = mcts.root.children[1].children.values()
    assert sorted(game.observe(each.state).argmax() for each in outcomes) == [0, 1, 4]
    assert [each.prior for each in outcomes] == pytest.approx([1 / 3] * 3, abs=0.12)


class Coin(Walk):
    """Pays for calling the next toss, which a faithful copy would always do."""

    perfect_information = True

    def __init__(self, source):
        super().__init__(length=1)
        self.source = source
        self.own = {"numpy": np.random.default_rng(1), "python": random.Random(1)}.get(source)

    def pay(self, action):
        rng = self.own or {"np_random": self.np_random, "global": np.random}[self.source]
        return float(action == (rng.random() < 0.5))


@pytest.mark.parametrize("source", ["np_random", "numpy", "python", "global"])
def test_the_search_never_sees_the_real_future(source):
    env = Coin(source)
    env.reset(seed=0)
    agent = Agent(Player("wide", Uniform(), SearchConfig(300, rule=PUCT(50))), env, seed=0)
    before = pickle.dumps((env.np_random, env.own, np.random.get_state()))
    agent.act(0)
    assert [each.q for each in agent._mcts.root.children.values()] == pytest.approx(
        [0.5] * 2, abs=0.15
    )
    assert pickle.dumps((env.np_random, env.own, np.random.get_state())) == before


def test_truncation_bootstraps_and_termination_does_not():
    for env, rest in (wrappers.TimeLimit(Walk(50), 1), 10), (Walk(1), 0):
        game = make_game(env)
        game.discount = 0.5
        result = MCTS(game, constant(game, 10), SearchConfig(4)).search(started(game))
        assert result.q.max() == 1 + 0.5 * rest
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # A time limit is no mistake in `max_moves`.
            config = SearchConfig(4, rule=pymcts.Gumbel())
            (episode,) = pymcts.self_play(game, constant(game, 10), config, audit=True)
        assert (episode.truncated, episode.values[-1]) == (rest > 0, 1 + 0.5 * rest)
        assert episode.returns.tolist() == [1]


def test_a_step_is_discounted_once_whether_or_not_it_draws():
    class Noisy(Walk):
        def pay(self, action):
            return 1 + 0 * self.np_random.random()

    for env in Walk(), declare(Noisy()):
        game = make_game(env)
        game.discount = 0.5
        (episode,) = pymcts.self_play(game, pymcts.Rollout(), SearchConfig(5), seed=0)
        assert episode.values.tolist() == episode.search_values.tolist() == [1.75, 1.5, 1]
    assert len(episode.actions) == 7


def test_draws_that_random_play_misses_and_draws_from_a_space_are_chance():
    class Late(Walk):
        def pay(self, action):
            return random.random() if action and self.place == 99 else 0

    class Sticky(Walk):
        def __init__(self):
            self.length, self.action_space = 3, spaces.Discrete(50)

        def pay(self, action):
            return self.action_space.sample()

    for env, place in (Late(99), 98), (Sticky(), 0):
        game = make_game(declare(env))
        state = started(game)
        for _ in range(place):
            state = game.next_state(state, 0)
        state = game.next_state(state, 1)
        assert game.player(state) == CHANCE
        paid = [game.rewards(game.next_state(state, seed)) for seed in (1, 1, 2, 3)]
        assert paid[0] == paid[1]
        assert len(set(paid)) > 1


def test_a_time_limit_bootstraps_though_its_mask_is_empty():
    game = make_game(declare(stepping(1, 1, False, True, {"action_mask": [0, 0]})))
    result = MCTS(game, constant(game, 10), SearchConfig(4)).search(started(game))
    assert result.q.max() == pytest.approx(1 + 0.99 * 10)


def test_the_shortest_time_limit_counts():
    assert make_game(wrappers.TimeLimit(gym.make("CartPole-v1"), 50)).time_limit == 50


def test_a_move_limit_counts_steps_and_not_their_draws():
    game = make_game("gymnasium:CliffWalking-v1")
    with pytest.warns(RuntimeWarning, match="cut off"):
        (episode,) = pymcts.self_play(
            game, Uniform(), SearchConfig(1), play=PlayConfig(max_moves=7)
        )
    assert (len(episode.observations), len(episode.actions)) == (7, 15)
    up = Player("up", choose=lambda state: 0)
    assert play_alone(game, up, range(1), 200, 0, 1).returns == [-200]


@pytest.mark.filterwarnings("error")
def test_an_episode_that_reaches_its_own_limit_is_not_cut_off():
    game = make_game("gymnasium:CliffWalking-v1:max_episode_steps=5")
    (episode,) = pymcts.self_play(game, Uniform(), SearchConfig(1), play=PlayConfig(max_moves=5))
    assert episode.truncated


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gymnasium:Pendulum-v1:action_bins=1", "action_bins must be"),
        ("gymnasium:CartPole-v1:action_bins=3", "is for continuous actions"),
        ("pettingzoo:leduc_holdem_v4", "hidden cards"),
        ("pettingzoo:hanabi_v5", "hidden cards"),
        ("pettingzoo:rps_v2", "move at once"),
        ("gymnasium:CartPol-v1", "Did you mean"),
        ("gymnasium:CartPole-v1:colour=red", "colour"),
        ("gymnasium:CartPole-v1:discount=2", "discount"),
        ("gymnasium:", "name an environment"),
    ],
)
def test_refusals_name_their_cause(name, words, capsys):
    assert main(["check", name]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_the_commands_take_an_environment(tmp_path, capsys):
    name = "gymnasium:FrozenLake-v1:is_slippery=false,render_mode=ansi"
    assert main(["analyse", name, "uct:20", "--moves", "7 2 5"]) == 0
    assert "SFFF" in capsys.readouterr().out
    saved = str(tmp_path / "games.json")
    assert main(["arena", name, "uct:5", "random", "--games", "2", "--save", saved]) == 0
    assert main(["play", name, "--replay", saved]) == 0
