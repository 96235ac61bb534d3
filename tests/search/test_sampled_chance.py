"""Games that draw their chance with the search's generator, and never list it."""

import random

import numpy as np
import pytest

import pymcts
from pymcts import CHANCE, MCTS, PUCT, GameError, SearchConfig, Uniform
from pymcts.arena import play_match
from pymcts.games.rules import Rules


class Bet(pymcts.Game):
    """Action 0 is worth `sure`. Action 1 wins with probability 0.3. An outcome is a seed."""

    num_players, num_actions, observation_shape, value_range = 1, 2, (1,), (0, 1)

    def __init__(self, sure=0.5):
        self.sure = sure

    def initial_state(self):
        return "choose"

    def next_state(self, state, action):
        if state == "choose":
            return "draw" if action else self.sure
        return float(random.Random(action).random() < 0.3)

    def sample_outcome(self, state, rng):
        return rng.integers(2**31)

    def legal_actions(self, state):
        return [0, 1]

    def player(self, state):
        return CHANCE if state == "draw" else 0

    def is_terminal(self, state):
        return not isinstance(state, str)

    def rewards(self, state):
        return [state if self.is_terminal(state) else 0]

    def observe(self, state):
        return [0]


class Guess(Bet):
    """Chance draws a real number, and the player then says which half it lies in."""

    def next_state(self, state, action):
        if state == "choose":
            return "draw"
        if state == "draw":
            return str(random.Random(action).random())
        return float(action == round(float(state)))

    def observe(self, state):
        return [-1 if state == "choose" else float(state)]


def searched(game, simulations, evaluator=Uniform(), **settings):  # noqa: B008
    config = SearchConfig(simulations, **{"rule": PUCT(50)} | settings)
    mcts = MCTS(game, evaluator, config, seed=0)
    return mcts, mcts.search(game.initial_state())


@pytest.mark.parametrize("settings", [{}, {"leaves": 16}, {"transpositions": True}])
def test_equal_outcomes_merge_and_come_as_often_as_in_play(settings):
    def net(observations):
        return np.zeros((len(observations), 2)), np.zeros(len(observations))

    mcts, result = searched(Bet(), 3000, net, **settings)
    outcomes = {child.state: child for child in mcts.root.children[1].children.values()}
    assert outcomes.keys() == {0, 1}
    assert result.q[1] == pytest.approx(0.3, abs=0.03)
    assert outcomes[1].prior == pytest.approx(0.3, abs=0.03)


def test_a_node_is_never_proven_though_all_its_outcomes_so_far_agree():
    class Rare(Bet):
        def next_state(self, state, action):
            return float(action > 0) if state == "draw" else super().next_state(state, action)

    mcts, result = searched(Rare(), 200)
    assert (result.action, result.proven, result.stats.simulations) == (1, None, 200)
    assert mcts.root.children[1].proven is None


def test_endless_outcomes_widen_slowly_so_that_the_search_gets_below_them():
    mcts, result = searched(Guess(), 2000, rule=PUCT())
    for chance in mcts.root.children.values():
        assert len(chance.children) == pytest.approx(2 * chance.visits**0.5, abs=2)
        for outcome, child in chance.children.items():
            assert Guess().next_state("draw", outcome) == child.state
    assert result.value > 0.9  # A search that stopped at the draw would give 0.5.


def test_advancing_by_another_seed_keeps_the_outcome_with_its_key():
    class Coin(Guess):
        def next_state(self, state, action):
            return str(action % 2) if state == "draw" else super().next_state(state, action)

    mcts, _ = searched(Coin(), 100, solver=False)
    mcts.advance(1)
    mcts.advance(2**31 - 1)
    assert mcts.root.state == "1"
    assert mcts.root.visits > 10
    assert mcts.search().action == 1


def test_episodes_replay_and_do_not_depend_on_the_threads():
    game = Guess()
    one, two = (
        pymcts.self_play(game, pymcts.Rollout(), SearchConfig(20), games=6, threads=n, seed=1)
        for n in (1, 2)
    )
    assert [each.actions for each in one] == [each.actions for each in two]
    assert len({each.actions[1] for each in one}) == 6
    for episode in one:
        state = game.initial_state()
        for action in episode.actions:
            state = game.next_state(state, action)
        assert [state] == episode.returns.tolist()


def test_it_is_checked_recorded_and_played_in_the_arena():
    assert pymcts.check_game(Guess()).games == 100
    assert Rules.of(Bet()).difference(Bet()) is None
    assert Rules.of(Bet()).difference(Guess())
    assert play_match(Guess(), "uct:20", "random", games=40).score > 0.6


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"sample_outcome": lambda *_: random.randrange(2**31)}, "draw only with its rng"),
        ({"sample_outcome": lambda *_: -1}, "sample_outcome gave -1"),
        ({"sample_outcome": lambda *_: 0.5}, "sample_outcome gave 0.5"),
        ({"key": lambda _, state: [state]}, "hashable"),
    ],
)
def test_faults_are_named(members, words):
    game = type("Faulty", (Bet,), members)()
    with pytest.raises(GameError, match=words):
        pymcts.check_game(game)
    if "rng" not in words:
        with pytest.raises(GameError, match=words):
            searched(game, 20)


def test_a_game_that_also_lists_its_outcomes_is_searched_by_the_list():
    class Both(Bet):
        def chance_outcomes(self, state):
            return [(7, 1.0)]

    assert list(searched(Both(), 50)[0].root.children[1].children) == [7]
