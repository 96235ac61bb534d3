"""Odd settings, arguments, games and replies: only documented errors, and no lasting harm."""

import dataclasses
import itertools
import math
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from properties import (
    CONNECT4,
    NATIVE,
    SEEDED,
    check_result,
    moves,
    search_and_check,
)
from toys import Dice, Nim, Stub, after, check_tree

import pymcts
from pymcts import MCTS, PUCT, UCT, Dirichlet, Gumbel, PlayConfig, SearchConfig, Stepper

ZERO_DIMENSIONAL = np.array(2)
ODD_VALUES = [
    *(None, True, False, "3", b"3", [], [1], (1, 2), {}, object(), 1j, Fraction(1, 2)),
    *(0, 1, 3, -1, 2**64, 10**400, -0.0, 0.5, 2.0, 5e-324, 1e30, math.inf, math.nan),
    *(np.int64(2), np.float32(0.5), np.True_, ZERO_DIMENSIONAL, np.array([2]), np.zeros((2, 2))),
]


def fields(record):
    return [field.name for field in dataclasses.fields(record)]


def play_with(config=None, evaluator=None, **keywords):
    config = SearchConfig(**{"simulations": 3} | (config or {}))
    keywords.setdefault("threads", 1)
    return pymcts.self_play(Nim(4), evaluator or Stub(Nim()), config, **keywords)


TAKERS = [
    (fields(SearchConfig), lambda **odd: play_with(odd)),
    (fields(PUCT), lambda **odd: play_with({"rule": PUCT(**odd)})),
    (fields(UCT), lambda **odd: play_with({"rule": UCT(**odd)})),
    (fields(Gumbel), lambda **odd: play_with({"rule": Gumbel(**odd)})),
    (fields(Dirichlet), lambda **odd: play_with({"noise": Dirichlet(**odd)})),
    (fields(PlayConfig), lambda **odd: play_with(play=PlayConfig(**odd))),
    (["count"], lambda **odd: play_with(evaluator=pymcts.Rollout(**odd))),
    (["games", "first_game", "batch_size", "threads", "seed", "pipeline", "audit"], play_with),
]


@pytest.mark.parametrize(("names", "take"), TAKERS)
def test_an_odd_setting_is_refused_or_works(names, take):
    for name in names:
        refused = 0
        for value in ODD_VALUES:
            try:
                episodes = take(**{name: value})
            except (ValueError, TypeError):
                refused += 1
            else:
                assert all(np.allclose(e.policies.sum(axis=1), 1) for e in episodes), (name, value)
        assert len(ODD_VALUES) / 2 < refused < len(ODD_VALUES) or name == "rule", name


@pytest.mark.parametrize("method", ["search", "advance", "search_many", "set_evaluator"])
def test_an_odd_argument_is_refused_or_works(method):
    mcts = MCTS(CONNECT4, Stub(CONNECT4), SearchConfig(8), threads=1, seed=0)
    accepted = []
    for value in ODD_VALUES:
        search_and_check(mcts, CONNECT4.initial_state())
        with suppress(ValueError, TypeError):
            getattr(mcts, method)(value)
            accepted.append(value)
        assert mcts.search().stats.simulations == 8
        check_tree(mcts)
    assert accepted == {"advance": [0, 1, 3, 2, 2], "search_many": [[], {}]}.get(method, [])


METHODS = ["next_state", "action_name", "legal_actions", "chance_outcomes", "player"]
METHODS += ["is_terminal", "rewards", "observe", "key", "render"]


@pytest.mark.parametrize("name", ["connect4", *NATIVE, "openspiel:pig", "openspiel:maedn"])
def test_a_games_methods_take_any_state_and_any_action(name):
    if name.startswith("openspiel"):
        pytest.importorskip("pyspiel")
    game, rng = pymcts.make_game(name), np.random.default_rng(0)
    line = [game.initial_state()]
    while legal := moves(game, line[-1]):
        line.append(game.next_state(line[-1], rng.choice(legal)))
    for method in METHODS:
        call, takes_action = getattr(game, method), method in METHODS[:2]
        for foreign in [*ODD_VALUES, pymcts.make_game("othello").initial_state()]:
            with pytest.raises((ValueError, TypeError), match="state"):
                call(foreign, *[0] * takes_action)
        for state in (*line[:2], *line[-2:]):
            if not takes_action:
                assert call(state) is not None
                continue
            legal = moves(game, state)
            for action in [*range(-1, game.num_actions + 1), *ODD_VALUES]:
                whole = type(action) in (int, np.int64) or action is ZERO_DIMENSIONAL
                if whole and action in legal:
                    assert call(state, action) is not None
                elif whole and method == "action_name" and 0 <= action < game.num_actions:
                    with suppress(ValueError):  # a game may name an action that is not open
                        assert isinstance(call(state, action), str)
                else:
                    with pytest.raises((ValueError, TypeError)):
                        call(state, action)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", [*METHODS, "initial_state"])
def test_an_odd_answer_of_a_game_ends_in_an_exception_or_a_legal_game(method):
    """The game's own code gets its odd states back, and may raise anything on them."""
    config, play = SearchConfig(6, leaves=2), PlayConfig(max_moves=8)
    for value, calls in itertools.product(ODD_VALUES, (0, 5)):
        for evaluator in (pymcts.Rollout(), Stub(Dice())):
            game, countdown = Dice(goal=3), itertools.count(calls, -1)
            sound = getattr(game, method)

            def odd(*given, value=value, sound=sound, countdown=countdown):
                return sound(*given) if next(countdown) else value

            setattr(game, method, odd)
            try:
                (episode,) = pymcts.self_play(game, evaluator, config, play=play, seed=0)
            except (pymcts.GameError, ValueError, TypeError, LookupError, OverflowError):
                continue
            assert np.allclose(episode.policies.sum(axis=1, where=episode.legal), 1)


TRUTHS = [True, False, 0, 1, -0.0, np.True_]
SOUND_ATTRIBUTES = {
    "num_players": [True, 1, 3, np.int64(2)],
    "num_actions": [3],
    "observation_shape": [[1]],
    "value_range": [None],
    "zero_sum": TRUTHS,
    "step_rewards": TRUTHS,
    "discount": [True, Fraction(1, 2), 1, 0.5, 5e-324, np.float32(0.5), np.True_],
    "symmetries": [[]],
}
SHOWS_IN = {"num_actions": "legal_actions", "observation_shape": "observe"}
"""A size that is possible but wrong shows only in the answer of this method."""


@pytest.mark.parametrize("name", SOUND_ATTRIBUTES)
def test_an_odd_attribute_of_a_game_is_blamed_on_it_or_works(name):
    accepted = []
    for value in ODD_VALUES:
        game = type("Odd", (Nim,), {name: value})(4)
        try:
            pymcts.check_game(game, games=5)
        except pymcts.GameError as error:
            with pytest.raises(pymcts.GameError):
                pymcts.self_play(game, Stub(Nim()), SearchConfig(4), seed=0)
            assert name in str(error) or SHOWS_IN[name] in str(error), value  # noqa: PT017
            continue
        (episode,) = pymcts.self_play(game, pymcts.Rollout(), SearchConfig(4), seed=0)
        end = after(game, episode.actions)
        assert game.is_terminal(end), value
        assert episode.returns.tolist() == game.rewards(end), value
        accepted.append(value)
    assert list(map(repr, accepted)) == list(map(repr, SOUND_ATTRIBUTES[name]))


def odd_arrays(shape):
    """Of any content and layout; most have `shape`, and some a dtype or a shape that is wrong."""
    dtypes = st.sampled_from(["f4", "f4", "f8", ">f4", "f2", "i8", "?", "c8", "U1"])
    shapes = st.sampled_from([shape, shape, shape, (*shape, 1), shape[::-1], (), (0,)])
    layouts = st.sampled_from([np.asarray, np.asfortranarray, np.flip, np.ndarray.tolist])
    return st.builds(lambda lay, array: lay(array), layouts, arrays(dtypes, shapes))


odd_replies = st.tuples(odd_arrays((2, 7)), odd_arrays((2,)))
TWO_STATES = [after(CONNECT4, [0]), after(CONNECT4, [1])]


@pytest.mark.filterwarnings("ignore:the evaluator gave a value outside")
@SEEDED
@given(odd_replies | st.sampled_from(ODD_VALUES), st.booleans())
def test_an_odd_reply_is_used_or_blamed_on_the_evaluator(reply, pipeline):
    replies, stub = [reply], Stub(CONNECT4)

    def net(observations):
        return replies.pop() if replies else stub(observations)

    mcts = MCTS(CONNECT4, net, SearchConfig(8), threads=2, seed=0, pipeline=pipeline)
    with suppress(pymcts.EvaluatorError):
        for state, result in zip(TWO_STATES, mcts.search_many(TWO_STATES), strict=True):
            check_result(CONNECT4, state, result)
    assert search_and_check(mcts, TWO_STATES[0]).stats.simulations == 8


@pytest.mark.filterwarnings("ignore:the evaluator gave a value outside")
@SEEDED
@given(odd_replies, st.booleans())
@example((np.full((2, 7), -np.inf), np.zeros(2)), False)
@example((np.full((2, 7), -np.inf), np.zeros(2)), True)
def test_a_stepper_goes_on_after_a_reply_that_it_refuses(reply, pipeline):
    steps = Stepper.search(CONNECT4, TWO_STATES, SearchConfig(8), seed=0, pipeline=pipeline)
    with pytest.raises(ValueError, match="call take"):
        steps.give(*reply)
    first = steps.take()
    with pytest.raises(ValueError, match="not done"):
        steps.results()
    try:
        steps.give(*reply)
        steps.take()  # with `pipeline`, the reply is used only now
    except pymcts.EvaluatorError as error:
        assert np.array_equal(steps.take(), first)
        assert (steps.take() is first) != ("every legal action" in str(error))  # noqa: PT017
    while (observations := steps.take()) is not None:
        steps.give(*Stub(CONNECT4)(observations))
    for state, result in zip(TWO_STATES, steps.results(), strict=True):
        check_result(CONNECT4, state, result)
