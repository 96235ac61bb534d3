"""Bad input names its cause, and leaves the object usable."""

import threading
from functools import reduce

import numpy as np
import pytest
from toys import Dice, Nim, Stub, Treasure, after, check_tree

import pymcts
from pymcts import MCTS, EvaluatorError, GameError, Rollout, SearchConfig, Stepper, Uniform

CONNECT4 = pymcts.make_game("connect4")
START = CONNECT4.initial_state()


class Oops(Exception):  # noqa: N818
    pass


class RollsFirst(Dice):
    def initial_state(self):
        return (0, 0, 0, True)


OPENING = pymcts.PlayConfig(first_moves=[0])


def fail(*_):
    raise Oops("the user's own")


BAD_REPLIES = [
    (lambda logits, values: (logits[:, :6], values), EvaluatorError, r"logits of shape \(\d+, 6\)"),
    (lambda logits, values: (logits, logits), EvaluatorError, "values of shape"),
    (lambda logits, values: (logits * np.nan, values), EvaluatorError, "policy .*NaN.* actions"),
    (lambda logits, values: (logits, values + np.inf), EvaluatorError, "value .*infinite"),
    (lambda logits, values: (logits - np.inf, values), EvaluatorError, "every legal action"),
    (lambda logits, values: (logits, None), EvaluatorError, "values are no array"),
    (lambda logits, values: (logits * 1j, values), EvaluatorError, "logits are no array"),
    (lambda logits, values: logits, EvaluatorError, "pair"),
    (fail, Oops, "the user's own"),
]


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize(("spoil", "kind", "message"), BAD_REPLIES)
def test_a_bad_reply_is_named_and_the_search_can_go_on(spoil, kind, message, pipeline):
    stub = Stub(CONNECT4)

    def net(observations):
        reply = stub(observations)
        return spoil(*reply) if len(stub.batches) == 6 else reply

    mcts = MCTS(
        CONNECT4, net, SearchConfig(200, leaves=8), batch_size=4, threads=4, pipeline=pipeline
    )
    with pytest.raises(kind, match=message):
        mcts.search(START)
    check_tree(mcts)
    assert mcts.search().stats.simulations == 200
    check_tree(mcts)


@pytest.mark.parametrize("evaluator", [Rollout(), Stub(Nim())], ids=type)
@pytest.mark.parametrize("method", ["next_state", "legal_actions", "player", "is_terminal"])
def test_an_exception_in_the_game_arrives_unchanged(method, evaluator):
    game, calls = Nim(), iter(range(10**6))
    sound = getattr(game, method)
    setattr(game, method, lambda *given: fail() if next(calls) == 30 else sound(*given))
    mcts = MCTS(game, evaluator, SearchConfig(300, solver=False, leaves=4), threads=2)
    with pytest.raises(Oops):
        mcts.search((30, 0))
    check_tree(mcts)
    assert mcts.search().stats.simulations == 300


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("legal_actions", lambda state: [], "add a pass action"),
        ("legal_actions", lambda state: [3], "gave 3, outside 0 to 2"),
        ("legal_actions", lambda state: [0, 0], "repeats"),
        ("legal_actions", lambda state: [0.5], "not a whole number"),
        ("legal_actions", lambda state: np.where([1, 1, 0]), "legal_actions gave .*flatnonzero"),
        ("legal_actions", lambda state: np.argwhere([1, 1, 0]), "legal_actions gave .*flatnonzero"),
        ("legal_actions", lambda state: np.array([1, 1, 0]), "legal_actions repeats.*mask"),
        ("legal_actions", lambda state: np.array([True, True, False]), "legal_actions gave"),
        ("legal_actions", lambda state: None, "not a sequence"),
        ("player", lambda state: 2, "player gave 2"),
        ("observe", lambda state: [1, 2], r"not the shape \(1,\)"),
        ("observe", lambda state: "one", "not an array"),
        ("observe", lambda state: [np.nan], "observe gave a number that is not finite"),
        ("rewards", lambda state: [1], "each of 2 seats"),
        ("rewards", lambda state: [5, -5], "outside value_range"),
        ("rewards", lambda state: [np.nan, 0], "rewards gave nan"),
        ("step_rewards", "no", "step_rewards cannot be 'no'"),
        ("symmetries", iter([]), "symmetries must be a sequence"),
        ("observation_shape", 3, "observation_shape cannot be 3"),
        ("observation_shape", (10**5, 10**5), "limit"),
        ("value_range", (1, -1), "value_range"),
        ("value_range", (0, 1), "zero_sum"),
        ("discount", 0, "discount"),
        ("symmetries", [pymcts.Symmetry([0], [1, 0])], "symmetries"),
    ],
)
def test_a_faulty_game_is_named(name, value, message):
    game = Nim()
    setattr(game, name, value)
    with pytest.raises(GameError, match=message):
        MCTS(game, Stub(Nim()), SearchConfig(50)).search((5, 0))


@pytest.mark.parametrize(
    ("outcomes", "message"), [([(0, 0.5)], "sums to 0.5"), ([0, 3], "outcome, probability")]
)
def test_faulty_chance_is_named(outcomes, message):
    game = Dice()
    game.chance_outcomes = lambda state: outcomes
    with pytest.raises(GameError, match=message):
        MCTS(game, Uniform(), SearchConfig(50)).search(game.initial_state())


def test_a_first_move_that_a_faulty_game_allows_never_reaches_the_engine():
    game = Nim()
    game.legal_actions = lambda state: [0, 60_000]
    with pytest.raises(ValueError, match="first_moves must be from 0 to 2"):
        pymcts.self_play(game, Uniform(), play=pymcts.PlayConfig(first_moves=[60_000]))


def valued(value):
    return lambda rows: (np.zeros((len(rows), 3)), np.full(len(rows), value))


@pytest.mark.parametrize("audit", [False, True])
@pytest.mark.parametrize("value", [1.5, -1.5])
def test_values_outside_the_range_are_clipped_with_one_warning(value, audit):
    with pytest.warns(RuntimeWarning, match=r"value_range \(-1, 1\)") as caught:
        (episode,) = pymcts.self_play(Nim(), valued(value), SearchConfig(0), audit=audit)
    assert len(caught) == 1
    assert (episode.search_values == np.sign(value)).all()


@pytest.mark.filterwarnings("ignore:the evaluator gave a value outside")
def test_a_value_outside_the_range_never_outweighs_a_win():
    game = pymcts.make_game("tictactoe")
    state = reduce(game.next_state, (0, 3, 1, 4), game.initial_state())

    def boastful(rows):  # X has five times a win, whoever is to move.
        return np.zeros((len(rows), 9)), np.where(rows[:, :2].sum((1, 2, 3)) % 2, -5, 5)

    result = MCTS(game, boastful, SearchConfig(10, solver=False), seed=0).search(state)
    assert result.q[2] == result.q.max() == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("game", "value", "used"), [(Nim(), 1.01, 1), (Treasure(), 1e9, 1e9)])
def test_rounded_and_unbounded_values_pass_in_silence(game, value, used):
    result = MCTS(game, valued(value), SearchConfig(0)).search(game.initial_state())
    assert result.value == pytest.approx(used)


def test_bad_positions_and_actions_are_refused():
    mcts = MCTS(CONNECT4, Uniform(), SearchConfig(10))
    with pytest.raises(ValueError, match=r"call search\(state\) first"):
        mcts.search()
    full_column = after(CONNECT4, [0] * 6)
    mcts.search(full_column)
    for call, kind, message in [
        (lambda: mcts.advance(0), ValueError, "action 0 is illegal"),
        (lambda: mcts.advance(7), ValueError, "action 7 is illegal"),
        (lambda: mcts.advance(True), TypeError, "whole number"),
        (lambda: mcts.advance(np.float32(1.5)), TypeError, "whole number"),
        (lambda: mcts.search(after(CONNECT4, [0, 1] * 3 + [0])), ValueError, "over"),
        (lambda: mcts.search(pymcts.make_game("tictactoe").initial_state()), ValueError, "another"),
        (lambda: mcts.search_many([START, None]), TypeError, "state of connect4"),
        (lambda: mcts.set_evaluator(3), TypeError, "evaluator must be"),
        (lambda: mcts.set_evaluator("runs/a"), TypeError, r"load_model\('runs/a'\)"),
        (lambda: setattr(CONNECT4, "discount", 0.9), AttributeError, "fixed in the C"),
        (lambda: mcts.set_evaluator(Uniform), TypeError, "instance"),
        (lambda: CONNECT4.next_state(full_column, 0), ValueError, "illegal"),
        (lambda: MCTS(Dice()).search((0, 0, 0, True)), ValueError, "chance"),
        (lambda: MCTS(Nim()).search(START), ValueError, "another game"),
    ]:
        with pytest.raises(kind, match=message):
            call()
    assert mcts.search().visits.sum() == 20


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: SearchConfig(-1), ValueError, "simulations"),
        (lambda: SearchConfig(2**32), ValueError, "simulations"),
        (lambda: SearchConfig(1.5), TypeError, "simulations"),
        (lambda: SearchConfig(None), ValueError, "seconds"),
        (lambda: SearchConfig(leaves=0), ValueError, "leaves"),
        (lambda: SearchConfig(virtual_loss=-1), ValueError, "virtual_loss"),
        (lambda: SearchConfig(temperature=float("nan")), ValueError, "temperature"),
        (lambda: SearchConfig(rule="puct"), TypeError, "rule"),
        (lambda: pymcts.PUCT(c=float("inf")), ValueError, "c must"),
        (lambda: pymcts.Dirichlet(2), ValueError, "weight"),
        (lambda: MCTS("connect4"), TypeError, "make_game"),
        (lambda: MCTS(Nim), TypeError, r"Nim\(\) makes one"),
        (lambda: Stepper(CONNECT4), TypeError, "Stepper.search"),
        (lambda: pymcts.self_play(CONNECT4, on_episode=[]), TypeError, "on_episode"),
        (lambda: MCTS(CONNECT4, batch_size=0), ValueError, "batch_size"),
        (lambda: MCTS(CONNECT4, threads=0), ValueError, "threads"),
        (lambda: MCTS(CONNECT4, seed=-1), ValueError, "seed"),
        (lambda: MCTS(CONNECT4, Rollout(), 800), TypeError, "SearchConfig"),
        (lambda: MCTS(Treasure(), Rollout(), SearchConfig(solver=True)), ValueError, "solver"),
        (lambda: MCTS(Nim(), fail, SearchConfig(canonical=True)), ValueError, "symmetries"),
        (lambda: pymcts.self_play(RollsFirst(), play=OPENING), ValueError, "chance"),
        (lambda: pymcts.self_play(CONNECT4, games=-1), ValueError, "games"),
    ],
)
def test_a_nonsensical_setting_is_refused(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


def test_a_second_caller_is_refused_rather_than_kept_waiting():
    stub, errors = Stub(CONNECT4), []

    def intrude():
        with pytest.raises(RuntimeError, match="busy") as caught:
            mcts.search(START)
        errors.append(caught)

    def net(observations):
        intrude()
        thread = threading.Thread(target=intrude)
        thread.start()
        thread.join()
        return stub(observations)

    mcts = MCTS(CONNECT4, net, SearchConfig(0))
    mcts.search(START)
    assert len(errors) == 2
