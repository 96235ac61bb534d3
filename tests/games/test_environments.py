"""The adapters, against the real Gymnasium and PettingZoo."""

import copy
import pickle
import random
import threading
import warnings

import cloudpickle
import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle

import pymcts
from pymcts import CHANCE, MCTS, PUCT, Agent, GameError, SearchConfig, Uniform, make_game
from pymcts.arena import Player
from pymcts.cli.app import main
from pymcts.games import Playthrough, describe_game


def started(game, seed=0):
    state = game.initial_state()
    return game.next_state(state, seed) if game.player(state) == CHANCE else state


def constant(game, value=0.0):
    return lambda rows: (np.zeros((len(rows), game.num_actions)), np.full(len(rows), value))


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
    play = pymcts.search.QuietPlay(max_moves=30)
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

    for env in Walk(), Noisy():
        game = make_game(env)
        game.discount = 0.5
        (episode,) = pymcts.self_play(game, pymcts.Rollout(), SearchConfig(5), seed=0)
        assert episode.values.tolist() == episode.search_values.tolist() == [1.75, 1.5, 1]
    assert len(episode.actions) == 7


def test_wrappers_are_kept_and_the_users_environment_is_left_alone():
    env = wrappers.TimeLimit(wrappers.TransformReward(Walk(50), lambda reward: -2 * reward), 4)
    env.reset(), env.step(0)
    (episode,) = pymcts.self_play(make_game(env), Uniform(), SearchConfig(3))
    assert episode.returns.tolist() == [-8]
    assert env.unwrapped.place == 1


def test_a_function_that_reads_the_environment_reads_its_copy():
    inner, scope = Walk(), {"named": Walk()}
    by_name = eval("lambda reward: 10 * named.place", scope)
    for env, pay in (inner, lambda reward: 10 * inner.place), (scope["named"], by_name):
        game = cloudpickle.loads(cloudpickle.dumps(make_game(wrappers.TransformReward(env, pay))))
        (episode,) = pymcts.self_play(game, Uniform(), SearchConfig(3))
        assert episode.returns.tolist() == [60]
        assert not hasattr(env, "place")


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
        game = make_game(env)
        state = started(game)
        for _ in range(place):
            state = game.next_state(state, 0)
        state = game.next_state(state, 1)
        assert game.player(state) == CHANCE
        paid = [game.rewards(game.next_state(state, seed)) for seed in (1, 1, 2, 3)]
        assert paid[0] == paid[1]
        assert len(set(paid)) > 1


def test_running_statistics_get_a_warning():
    with pytest.warns(RuntimeWarning, match="update_running_mean"):
        make_game(wrappers.NormalizeObservation(gym.make("CartPole-v1")))


class Cards(pettingzoo.AECEnv):
    """Seat 1 takes 1 from seat 0 if it names the parity of a card, which it is not shown."""

    metadata, possible_agents = {"name": "cards"}, ["a", "b"]

    def __init__(self, deck):
        self.deck = deck

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.hands = dict(
            zip("ab", np.random.default_rng(seed).integers(self.deck, size=2), strict=True)
        )
        self.agents, self.agent_selection, self.infos = ["a", "b"], "b", {}
        self.terminations, self.truncations = (dict.fromkeys("ab", False) for _ in range(2))

    def observe(self, agent):
        return [self.hands[agent] / self.deck]

    def step(self, action):
        won = float(action == self.hands["a"] % 2)
        self.rewards, self.terminations = {"a": -won, "b": won}, dict.fromkeys("ab", True)


def test_a_card_game_of_ones_own_is_refused_or_at_least_doubted():
    with pytest.raises(GameError, match="hidden cards"):
        make_game(Cards(5))
    with pytest.warns(RuntimeWarning, match="cannot tell whether it deals hidden cards"):
        make_game(Cards(10**7))
    game = make_game(Cards(1))
    assert game.zero_sum
    assert game.without_copies().zero_sum


def test_a_class_that_deepcopy_would_reset_is_copied_properly():
    class Forgetful(Walk, EzPickle):
        def __init__(self):
            Walk.__init__(self)
            EzPickle.__init__(self)

    env = Forgetful()
    env.reset(), env.step(0)
    assert not hasattr(copy.deepcopy(env), "place")
    (episode,) = pymcts.self_play(make_game(env), Uniform(), SearchConfig(3))
    assert episode.observations.argmax(1).tolist() == [0, 1, 2]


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


class Locked(Walk):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Secret(Walk):
    """Draws the right answer after so many steps, and asks for it much later."""

    def __init__(self, when):
        super().__init__(length=20)
        self.when = when

    def reset(self, **options):
        given = super().reset(**options)
        self.pay(0)
        return given

    def pay(self, action):
        if self.place == self.when:
            self.answer = int(self.np_random.integers(2))
        return float(self.place == 20 and action == self.answer)


class Shared(Walk):
    tally = [0]  # noqa: RUF012

    def pay(self, action):
        self.tally[0] += 1
        return self.tally[0]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (Locked, "cannot be copied .*lock"),
        (Shared, "kept elsewhere"),
        (lambda: Secret(0), "observation hides"),
        (lambda: Secret(3), "observation hides"),
        (lambda: "gymnasium:Blackjack-v1", "observation hides"),
    ],
)
def test_what_cannot_be_copied_soundly_is_left_to_muzero(make, words, tmp_path):
    game = make_game(make())
    for use in (MCTS, pymcts.check_game, lambda game: pymcts.train(game, tmp_path / "run")):
        with pytest.raises(GameError, match=f"{words}.*MuZero needs no copies"):
            use(game)
    assert not (tmp_path / "run").exists()


def test_an_environment_that_only_steps_forward_replays_to_go_back():
    game = make_game(Locked())
    second = game.next_state(first := started(game), 0)
    game.next_state(second, 0)
    assert game.observe(game.next_state(first, 1)).argmax() == 1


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
