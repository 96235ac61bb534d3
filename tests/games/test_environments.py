"""The adapters, against the real Gymnasium and PettingZoo."""

import pickle
import random
import shutil
import warnings
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
import torch
from games.walks import Planes, Walk, constant, declare, started
from gymnasium import spaces, wrappers
from training.tiny import TINY, samples

import pymcts
from pymcts import (
    CHANCE,
    MCTS,
    PUCT,
    Agent,
    GameError,
    PlayConfig,
    SearchConfig,
    Uniform,
    make_game,
)
from pymcts.arena import Player
from pymcts.arena.solo import play_alone
from pymcts.cli.app import main
from pymcts.games.playthrough import Playthrough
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


def test_pettingzoos_connect_four_is_the_built_in_one():
    theirs, ours = make_game("pettingzoo:connect_four_v3"), make_game("connect4")
    assert (theirs.zero_sum, theirs.value_range, theirs.step_rewards) == (True, (-1, 1), False)
    rng = random.Random(0)
    for _ in range(5):
        first, second = Playthrough.start(theirs), Playthrough.start(ours)
        while second.mover is not None:
            assert (first.mover, first.options()) == (second.mover, second.options())
            assert (
                theirs.observe(first.state).sum(2).max(1).tolist()
                == ours.observe(second.state).sum(2).max(1).tolist()
            )
            action = second.random_action(rng)
            first, second = first.after(action), second.after(action)
        assert (first.mover, first.returns) == (None, second.returns)


def test_an_agent_finds_the_mate_in_the_users_own_game_of_chess():
    env = pettingzoo.make("aec", "classic/chess-v6")
    env.reset()
    for file, rank, steps in (5, 1, 1), (4, 1, 2), (6, 1, 2):  # f3 e5 g4, each from its own side
        env.step((8 * file + rank) * 73 + 8 * (steps - 1) + 4)
    observation, *_, info = env.last()
    env.step(Agent(Player("solver", Uniform(), SearchConfig(1)), env).act(observation, info))
    assert env.rewards == {"player_0": -1, "player_1": 1}


def test_copies_never_draw_on_the_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env, frames = gym.make("CartPole-v1", render_mode="human"), []
    observation, _ = env.reset(seed=0)
    monkeypatch.setattr(type(env.unwrapped), "render", lambda self: frames.append(self))
    env.step(Agent("uct:5", env).act(observation))
    assert frames == [env.unwrapped]
    env.close()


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


def stepping(*given):
    return type("Odd", (Walk,), {"step": lambda self, action: given})()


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


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gymnasium:Pendulum-v1", "actions are continuous"),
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
