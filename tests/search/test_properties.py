"""Odd settings, replies and orders of calls: only documented errors, and no lasting harm."""

import dataclasses
import itertools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from toys import Dice, ExtraTurns, Nim, Stub, ThreeWay, Treasure, after, check_tree, random_state

import pymcts
from pymcts import MCTS, PUCT, UCT, Dirichlet, Gumbel, PlayConfig, SearchConfig, Stepper

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)

CONNECT4 = pymcts.make_game("connect4")
NATIVE = ["tictactoe", "gomoku:width=4,height=1,connect=2", "othello:size=6", "checkers"]
ODD_VALUES = [
    *(None, True, False, "3", b"3", [], [1], (1, 2), {}, object(), 1j, Fraction(1, 2)),
    *(0, 1, 3, -1, 2**64, 10**400, -0.0, 0.5, 2.0, 5e-324, 1e30, math.inf, math.nan),
    *(np.int64(2), np.float32(0.5), np.True_, np.array(2), np.array([2]), np.zeros((2, 2))),
]

games = st.sampled_from(
    [CONNECT4, *map(pymcts.make_game, NATIVE), Nim(), ThreeWay(), ExtraTurns(), Dice(), Treasure()]
)
weights = st.sampled_from([0, 1e-30, 1.5, 1e6])


def valid_config(simulations, rule, noise, **others):
    if isinstance(rule, Gumbel) and isinstance(noise, Dirichlet):
        noise = True
    return SearchConfig(simulations, rule=rule, noise=noise, **others)


configs = st.builds(
    valid_config,
    st.sampled_from([40, 7, 1, 0]),
    rule=st.builds(PUCT, weights, fpu=weights, forced_playouts=weights)
    | st.builds(UCT, weights)
    | st.builds(Gumbel, considered=st.integers(1, 9), c_scale=weights, rescale=st.booleans()),
    solver=st.sampled_from([None, False]),
    leaves=st.sampled_from([None, 1, 3, 64]),
    virtual_loss=weights,
    noise=st.sampled_from([None, True, Dirichlet(1, 1e-6), Dirichlet(0, 1e6, losing_weight=1)]),
    temperature=st.sampled_from([None, 5e-324, 1, 1e30]),
    memory_mb=st.sampled_from([64, 1e-3, 1e-9]),
    cache_mb=st.sampled_from([1, 1e-9, 0]),
)
resources = st.fixed_dictionaries(
    {
        "batch_size": st.sampled_from([None, 1, 2, 5]),
        "threads": st.integers(1, 2),
        "pipeline": st.booleans(),
        "seed": st.sampled_from([0, 2**64 - 1]),
    }
)
built_in = st.sampled_from([None, pymcts.Uniform(), pymcts.Rollout()])  # None: a Stub


class PlantedError(Exception):
    pass


class Flaky(Stub):
    """Raises once, after `fuse` more calls."""

    fuse = math.inf

    def __call__(self, observations):
        self.fuse -= 1
        if self.fuse == -1:
            raise PlantedError
        return super().__call__(observations)


def moves(game, state):
    if game.is_terminal(state):
        return []
    if game.player(state) == pymcts.CHANCE:
        return [outcome for outcome, _ in game.chance_outcomes(state)]
    return list(game.legal_actions(state))


def check_result(game, state, result):
    legal = moves(game, state)
    assert result.action in legal
    assert result.policy[legal].sum() == pytest.approx(1)
    assert not np.delete(result.policy, legal).any()
    assert not np.delete(result.visits, legal).any()
    assert np.isfinite([result.value, *result.q]).all()
    for action in result.principal_variation:
        assert action in moves(game, state)
        state = game.next_state(state, action)


def search_and_check(mcts, state):
    result = mcts.search(state)
    check_result(mcts.game, state, result)
    check_tree(mcts)
    return result


@SEEDED
@given(games, built_in, configs, resources, st.integers(0, 30))
def test_any_valid_settings_give_a_sound_result_at_any_threads(game, evaluator, config, how, plies):
    state = random_state(game, plies, plies)
    one, other = (
        search_and_check(MCTS(game, evaluator or Stub(game), config, **how | {"threads": n}), state)
        for n in (1, 2)
    )
    assert one.stats.simulations == one.visits.sum() <= config.simulations
    assert (one.action, one.value) == (other.action, other.value)
    assert np.array_equal(one.visits, other.visits)


@SEEDED
@given(games, built_in, configs, resources, st.integers(0, 3), st.sampled_from([0, 0.5, 1]))
def test_any_self_play_passes_the_audit_and_replays(game, evaluator, config, how, count, fast):
    play = PlayConfig(max_moves=6, fast_fraction=fast, fast_simulations=2, temperature_moves=2)
    episodes = pymcts.self_play(
        game, evaluator or Stub(game), config, games=count, play=play, audit=True, **how
    )
    assert [episode.id for episode in episodes] == list(range(count))
    for episode in episodes:
        assert game.is_terminal(after(game, episode.actions)) != episode.truncated
        assert np.allclose(episode.policies.sum(axis=1, where=episode.legal), 1)
        assert np.isfinite([episode.values, episode.search_values]).all()


CALLS = ["search", "go on", "go on", "advance", "advance", "many", "swap", "fail"]


@SEEDED
@given(games, configs, resources, st.randoms(use_true_random=True))
def test_calls_in_any_order_leave_the_search_usable(game, config, how, rng):
    net = Flaky(game)
    mcts = MCTS(game, net, config, **how)
    with pytest.raises(ValueError, match="no tree"):
        mcts.search()
    search_and_check(mcts, root := game.initial_state())
    for call in rng.choices(CALLS, k=16):
        legal, elsewhere = moves(game, root), random_state(game, rng.randrange(99), 8)
        with suppress(PlantedError):
            if call == "search":
                search_and_check(mcts, root := elsewhere)
            elif call == "go on" and legal and game.player(root) != pymcts.CHANCE:
                check_result(game, root, mcts.search())
            elif call == "go on":
                with pytest.raises(ValueError, match=r"is over|chance moves next"):
                    mcts.search()
            elif call == "advance":
                with pytest.raises(ValueError, match="illegal"):
                    mcts.advance(max(legal, default=0) + 1)
                if legal:
                    mcts.advance(action := rng.choice(legal))
                    root = game.next_state(root, action)
            elif call == "many":
                for result in mcts.search_many([elsewhere] * rng.randrange(3)):
                    check_result(game, elsewhere, result)
            elif call == "swap":
                mcts.set_evaluator(rng.choice([net, pymcts.Uniform(), pymcts.Rollout()]))
            else:
                net.fuse = rng.randrange(4)
        check_tree(mcts)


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
        assert refused > len(ODD_VALUES) / 2, name


@pytest.mark.parametrize("method", ["search", "advance", "search_many", "set_evaluator"])
def test_an_odd_argument_is_refused_or_works(method):
    mcts = MCTS(CONNECT4, Stub(CONNECT4), SearchConfig(8), threads=1, seed=0)
    for value in ODD_VALUES:
        search_and_check(mcts, CONNECT4.initial_state())
        with suppress(ValueError, TypeError):
            getattr(mcts, method)(value)
        assert mcts.search().stats.simulations == 8
        check_tree(mcts)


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
            for action in [*range(-1, game.num_actions + 1), *ODD_VALUES] * takes_action:
                with suppress(ValueError, TypeError):
                    call(state, action)
            assert takes_action or call(state) is not None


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


@pytest.mark.parametrize(
    "name",
    [
        *("num_players", "num_actions", "observation_shape", "value_range"),
        *("zero_sum", "step_rewards", "discount", "symmetries"),
    ],
)
def test_an_odd_attribute_of_a_game_is_blamed_on_it_or_works(name):
    for value in ODD_VALUES:
        game = type("Odd", (Nim,), {name: value})(4)
        with suppress(pymcts.GameError):
            pymcts.self_play(game, pymcts.Rollout(), SearchConfig(4), seed=0)
            assert pymcts.check_game(game, games=1).games == 1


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


@settings(SEEDED, max_examples=20)
@given(games, configs, resources)
def test_a_second_thread_is_refused_and_changes_nothing(game, config, how):
    state, stub = game.initial_state(), Stub(game)

    def net(observations):
        calls = [(shared.search,), (shared.advance, 0), (shared.set_evaluator, stub)]
        for call in [*calls, (shared.search_many, [state])]:
            with pytest.raises(RuntimeError, match="busy"):
                other_thread.submit(*call).result()
        return stub(observations)

    shared = MCTS(game, net, config, **how)
    with ThreadPoolExecutor(1) as other_thread:
        result = search_and_check(shared, state)
    assert np.array_equal(result.visits, MCTS(game, stub, config, **how).search(state).visits)


@settings(SEEDED, max_examples=20)
@given(games, built_in, configs, resources)
def test_two_threads_with_one_game_play_as_one_does(game, evaluator, config, how):
    def play(start):
        start.wait()
        episodes = pymcts.self_play(
            game, evaluator or Stub(game), config, games=2, play=PlayConfig(max_moves=4), **how
        )
        return [(episode.actions, episode.policies.tolist()) for episode in episodes]

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(play, [threading.Barrier(2)] * 2)
    assert first == second == play(threading.Barrier(1))


@settings(SEEDED, max_examples=20)
@given(games, configs, resources, st.randoms(use_true_random=True))
def test_two_threads_that_race_on_one_search_and_one_stepper_leave_both_sound(
    game, config, how, rng
):
    state, net = game.initial_state(), Stub(game)
    mcts, steps = MCTS(game, net, config, **how), Stepper.search(game, [state] * 3, config, **how)
    calls = [
        lambda: mcts.search(state),
        mcts.search,
        lambda: mcts.advance(moves(game, state)[0]),
        lambda: mcts.set_evaluator(net),
        lambda: (rows := steps.take()) is None or steps.give(*net(rows)),
        steps.results,
    ]

    def race(chosen):
        for call in chosen:
            # Busy; out of turn; or an answer to a batch that the other thread has answered.
            with suppress(RuntimeError, ValueError, pymcts.EvaluatorError):
                call()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(race, [rng.choices(calls, k=30) for _ in range(2)]))
    finally:
        sys.setswitchinterval(interval)
    search_and_check(mcts, state)
    while (rows := steps.take()) is not None:
        steps.give(*net(rows))
    for result in steps.results():
        check_result(game, state, result)
