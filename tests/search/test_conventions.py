"""A common convention gives the right result, or a message that says what to change."""

import dataclasses
import itertools
import random

import numpy as np
import pytest
from toys import Nim, Stub, Walk

import pymcts
from pymcts import MCTS, PUCT, UCT, Dirichlet, GameError, Gumbel, Rollout, SearchConfig, Uniform

CONNECT4 = pymcts.make_game("connect4")
START = CONNECT4.initial_state()


def ending_in(activation):
    def net(observations):
        logits, values = Stub(CONNECT4)(observations)
        return activation(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)), values

    return net


@pytest.mark.filterwarnings("ignore:.*look like probabilities")
@pytest.mark.parametrize(("precision", "simulations"), [(np.float32, 0), (np.float16, 2000)])
def test_probabilities_in_place_of_logits_are_refused(precision, simulations):
    mcts = MCTS(CONNECT4, ending_in(precision), SearchConfig(simulations))
    for _ in range(2):
        with pytest.raises(pymcts.EvaluatorError, match="look like probabilities"):
            mcts.search(START)


def test_one_hot_logits_may_be_meant_so_they_only_get_a_warning():
    def heuristic(rows):
        return np.tile(np.eye(7)[3], (len(rows), 1)), np.zeros(len(rows))

    with pytest.warns(RuntimeWarning, match="look like probabilities") as caught:
        result = MCTS(CONNECT4, heuristic, SearchConfig(3000)).search(START)
    assert len(caught) == 1
    assert result.priors[3] == pytest.approx(np.e / (np.e + 6))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("activation", [np.log, np.zeros_like, np.sqrt, lambda p: p * 0 + 1 / 7])
def test_logits_give_none(activation):
    MCTS(CONNECT4, ending_in(activation), SearchConfig(50)).search(START)


def test_outputs_after_the_first_two_are_left_alone():
    two, three = (
        MCTS(CONNECT4, net, SearchConfig(50), seed=0).search(START)
        for net in (Stub(CONNECT4), lambda rows: (*Stub(CONNECT4)(rows), "ownership"))
    )
    np.testing.assert_array_equal(two.visits, three.visits)


class Slippery(Walk):
    """An environment: a step on fails one time in three, as `toss` decides."""

    def __init__(self, source, bounded):
        super().__init__(goal=3, bounded=bounded)
        self.source = source

    def next_state(self, state, action):
        return super().next_state(state, action and self.source.random() > 1 / 3)


GENERATORS = [random, np.random, random.Random(0), np.random.default_rng(0)]


@pytest.mark.parametrize("source", GENERATORS, ids=["random", "numpy", "Random", "Generator"])
@pytest.mark.parametrize("bounded", [True, False])
def test_a_next_state_that_samples_is_refused(source, bounded):
    game, config = Slippery(source, bounded), SearchConfig(100)
    with pytest.raises(GameError, match=r"next_state gave two results.*CHANCE"):
        MCTS(game, Rollout(), config).search((0, 0))
    with pytest.raises(GameError, match="next_state gave two results"):
        pymcts.self_play(game, Rollout(), config, games=2)


def test_luck_is_never_reported_as_a_proof():
    hidden = random.Random(0)

    class Coin(Walk):
        def next_state(self, state, action):
            return (self.goal, 0 if hidden.random() < 0.8 else 50)

    with pytest.raises(GameError, match="next_state gave two results"):
        MCTS(Coin(), seed=0).search_many([(0, 0)])


def test_a_sound_game_may_be_searched_by_an_evaluator_that_samples():
    def noisy(observations):
        return np.random.normal(size=(len(observations), 3)), np.zeros(len(observations))

    assert MCTS(Nim(), noisy, SearchConfig(500)).search((6, 0)).proven == 1


def test_neither_a_random_start_nor_a_serial_number_is_blamed_on_next_state():
    serials = itertools.count()

    class Numbered(Nim):
        def initial_state(self):
            return (random.randrange(2, 30), 0, next(serials))

        def next_state(self, state, action):
            return (*super().next_state(state, action), next(serials))

    for _ in range(20):
        (episode,) = pymcts.self_play(Numbered(), Rollout(), SearchConfig(4))
        assert not episode.truncated


class Wide(Nim):
    """Of 200 moves, only the last takes all the stones."""

    num_actions = 200

    def next_state(self, state, action):
        return (0 if action == 199 else state[0] - 1, 1 - state[1])

    def legal_actions(self, state):
        return range(200)


@pytest.mark.parametrize("rule", [PUCT(), UCT(), Gumbel()], ids=repr)
@pytest.mark.parametrize("simulations", [1, 50])
def test_a_win_in_one_is_found_whatever_its_prior(rule, simulations):
    def blind(observations):
        return np.tile(-30.0 * (np.arange(200) == 199), (len(observations), 1)), observations * 0

    result = MCTS(Wide(), blind, SearchConfig(simulations, rule=rule)).search((50, 0))
    assert (result.action, result.proven, result.policy[199]) == (199, 1, 1)


def test_the_look_for_a_win_in_one_keeps_to_the_time_limit():
    game, played = Wide(), []
    game.next_state = lambda *given: played.append(given) or Wide().next_state(*given)
    MCTS(game, Uniform(), SearchConfig(seconds=1e-9)).search((50, 0))
    assert len(played) < 10


def test_a_rule_may_carry_a_field_of_its_own():
    @dataclasses.dataclass(frozen=True)
    class Bold(PUCT):
        c: float = 9.0
        label: str = "bold"

    ours, theirs = (
        MCTS(CONNECT4, config=SearchConfig(50, rule=rule), seed=0).search(CONNECT4.initial_state())
        for rule in (Bold(), PUCT(c=9.0))
    )
    assert ours.visits.tolist() == theirs.visits.tolist()


@pytest.mark.parametrize(
    ("base", "use"),
    [
        (PUCT, lambda given: SearchConfig(rule=given)),
        (Gumbel, lambda given: SearchConfig(rule=given)),
        (Dirichlet, lambda given: SearchConfig(noise=given)),
        (Dirichlet, lambda given: pymcts.PlayConfig(move_noise=given)),
        (Rollout, lambda given: MCTS(CONNECT4, given)),
        (Uniform, lambda given: MCTS(CONNECT4, given)),
    ],
)
@pytest.mark.parametrize("method", ["select", "_score", "__call__"])
def test_a_subclass_whose_method_would_be_ignored_is_told_so(base, use, method):
    tell, kind = (
        (pytest.raises, TypeError) if method == "__call__" else (pytest.warns, RuntimeWarning)
    )
    with tell(kind, match=f"Mine.{method} is never called"):
        use(type("Mine", (base,), {method: lambda self: 0})())


def test_a_subclass_whose_attribute_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match=r"Mine\.c is ignored"):
        SearchConfig(rule=type("Mine", (PUCT,), {"c": 9})())


@pytest.mark.filterwarnings("error")
def test_a_subclass_that_only_sets_fields_is_its_base_with_those_fields():
    @dataclasses.dataclass(frozen=True)
    class Bold(PUCT):
        c: float = 4.0

    mine, plain = (
        MCTS(CONNECT4, Rollout(), SearchConfig(200, rule=rule), seed=0).search(START)
        for rule in (Bold(), PUCT(4.0))
    )
    np.testing.assert_array_equal(mine.visits, plain.visits)
