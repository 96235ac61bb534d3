"""No search sees what a player cannot, in an environment or in a game of one's own."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from games.walks import Pile, Walk, declare
from gymnasium import wrappers
from toys import Dice, ExtraTurns, ThreeWay
from training.tiny import run

import pymcts
from pymcts import CHANCE, MCTS, Agent, GameError, check_game, make_game

DECLARATION = r"env\.perfect_information = True"
DRAWS = {
    "np_random": lambda env, seed: env.np_random.integers(2),
    "rarely": lambda env, seed: env.np_random.random() < 1e-9,
    "seed": lambda env, seed: random.Random(seed).randrange(2),
    "random": lambda env, seed: random.randrange(2),
    "np.random": lambda env, seed: np.random.randint(2),
    "unseeded": lambda env, seed: np.random.default_rng().integers(2),
}


class Secret(Walk):
    """Draws the right answer after so many steps, and asks for it at the end."""

    def __init__(self, when=0, draw="np_random", length=20):
        super().__init__(length)
        self.when, self.draw = when, draw

    def reset(self, *, seed=None, options=None):
        given = super().reset(seed=seed)
        self.pay(0, seed)
        return given

    def pay(self, action, seed=None):
        if self.place == self.when:
            self.answer = int(DRAWS[self.draw](self, seed))
        return float(self.place == self.length and action == self.answer)


class Pennies(Pile):
    """The second move wins if it repeats the first, which is not shown."""

    def observe(self, agent):
        return self.possible_agents.index(agent)

    def pay(self, mover, action):
        if mover == "a":
            self.pick = action
            return {}
        self.stones = 0
        return {"a": -1, "b": 1} if action == self.pick else {"a": 1, "b": -1}


def half_seen():
    return wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x * [1, 0, 1, 0], None)


@pytest.mark.parametrize(
    "env",
    [
        *(Secret(0, draw) for draw in DRAWS if draw != "unseeded"),
        Secret(3),
        Pennies(),
        half_seen(),
        wrappers.DelayObservation(gym.make("FrozenLake-v1"), 2),
        "gymnasium:Blackjack-v1",
        "gymnasium:Taxi-v4:fickle_passenger=true",
    ],
)
def test_what_might_hide_something_is_refused_with_the_declaration(env):
    game = make_game(env)
    for use in MCTS, check_game:
        with pytest.raises(GameError, match=f"hidden.*{DECLARATION}.*MuZero needs no copies"):
            use(game)


def test_dice_that_no_seed_reaches_are_refused():
    with pytest.raises(GameError, match="kept elsewhere"):
        MCTS(make_game(Secret(0, "unseeded", length=2)))


def test_known_environments_stay_searchable_under_wrappers_that_hide_nothing():
    class Halved(gym.RewardWrapper):
        def reward(self, reward):
            return reward / 2

    env = wrappers.RecordEpisodeStatistics(Halved(gym.make("FrozenLake-v1")))
    env = wrappers.FrameStackObservation(wrappers.FlattenObservation(env), 2)
    assert Agent("uct:5", env).act(*env.reset()) in range(4)


def test_a_declaration_covers_the_layers_inside_it_and_no_others():
    MCTS(make_game(wrappers.TimeLimit(declare(half_seen()), 9)))
    with pytest.raises(GameError, match="DelayObservation keeps hidden"):
        MCTS(make_game(wrappers.DelayObservation(declare(Secret()), 1)))
    env = Walk()
    env.perfect_information = False
    with pytest.raises(GameError, match="declares perfect_information = False"):
        MCTS(make_game(env))


def test_a_declaration_is_an_option_that_leaves_the_name_alone():
    game = make_game("gymnasium:Blackjack-v1:natural=true,perfect_information=true")
    assert game.name == "gymnasium:Blackjack-v1:natural=true"
    MCTS(game)


def test_a_draw_that_the_trial_missed_is_refused_when_it_comes():
    class Late(Walk):
        def pay(self, action):
            return self.place == 5 and vars(self)["_np_random"].normal()

    agent = Agent("uct:20", env := Late(), seed=0)
    env.length = 9
    with pytest.raises(GameError, match=f"a step draws random numbers.*{DECLARATION}"):
        agent.act(*env.reset(seed=0))


def test_train_takes_muzero_and_says_why(tmp_path, caplog):
    run(tmp_path, 1, {"search.simulations": 2}, Secret(length=3))
    assert pymcts.load_model(tmp_path).spec.algorithm == "muzero"
    assert "with MuZero, since gymnasium:Secret cannot be searched: its reset draws" in caplog.text


@pytest.mark.parametrize(
    ("settings", "options"),
    [({"algorithm": "alphazero"}, {}), ({}, {"net": torch.nn.Linear(100, 3)})],
)
def test_train_refuses_what_needs_a_search(settings, options, tmp_path):
    with pytest.raises(GameError, match=DECLARATION):
        run(tmp_path / "run", 1, settings, Secret(), **options)
    assert not (tmp_path / "run").exists()


class Guess(pymcts.Game):
    """Seat 1 names a bit that `picker` has picked. Before that, both wait for a few turns."""

    num_actions, observation_shape = 2, (2,)

    def __init__(self, picker, is_shown=False):
        self.picker, self.is_shown = picker, is_shown

    def initial_state(self):
        return ()

    def next_state(self, state, action):
        return (*state, action)

    def player(self, state):
        return len(state) % 2 if state else self.picker

    def legal_actions(self, state):
        return [0, 1] if len(state) in (0, 5) else [0]

    def chance_outcomes(self, state):
        return [(0, 0.5), (1, 0.5)]

    def is_terminal(self, state):
        return len(state) == 6

    def rewards(self, state):
        return [0, 0] if len(state) < 6 else [-1, 1] if state[0] == state[5] else [1, -1]

    def observe(self, state):
        return [len(state), state[0] if self.is_shown and len(state) == 5 else 0]


class Dealt(Guess):
    """One shuffle deals five cards of 52 to each, and seat 0 bets on the other's highest."""

    observation_shape = (5,)

    def next_state(self, state, action):
        return (*state, action) if state else (random.Random(action).sample(range(52), 10),)

    def sample_outcome(self, state, rng):
        return int(rng.integers(2**30))

    chance_outcomes = pymcts.Game.chance_outcomes

    def key(self, state):
        return repr(state)

    def player(self, state):
        return 0 if state else CHANCE

    def legal_actions(self, state):
        return [0, 1]

    def is_terminal(self, state):
        return len(state) == 2

    def rewards(self, state):
        gain = 0 if len(state) < 2 else (max(state[0][5:]) / 52) * (2 * state[1] - 1)
        return [gain, -gain]

    def observe(self, state):
        return sorted(state[0][:5])


@pytest.mark.parametrize(
    "game",
    [
        Dealt(CHANCE),
        Guess(CHANCE),
        Guess(0),
        *map(declare, (Secret(0), Secret(3), Pennies(), gym.make("Blackjack-v1"))),
    ],
)
def test_check_and_train_find_what_the_observations_hide(game, tmp_path):
    game = game if isinstance(game, pymcts.Game) else make_game(game)
    for use in lambda: check_game(game, games=2), lambda: run(tmp_path / "run", game=game):
        with pytest.raises(GameError, match=r"^observe hides a chance outcome or a move from seat"):
            use()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "game",
    [Guess(CHANCE, is_shown=True), Guess(0, is_shown=True), Dice(), ExtraTurns(), ThreeWay()],
)
def test_what_is_shown_before_it_matters_passes(game):
    game.zero_sum = game.num_players == 2
    assert check_game(game, games=2).games == 2


def test_an_honest_declaration_passes():
    game = make_game("gymnasium:FrozenLake-v1:perfect_information=true")
    assert game.may_hide
    assert check_game(game, games=2).games == 2


def test_a_game_can_vouch_for_what_observe_omits_and_muzero_needs_no_such_word(tmp_path):
    run(tmp_path, 1, {"algorithm": "muzero", "search.simulations": 2}, game := Guess(CHANCE))
    game.may_hide = False
    assert check_game(game, games=2).games == 2
