"""Evaluators that read states, and selection formulas written in Python."""

import gc
import threading
import weakref

import numpy as np
import pytest
from toys import Dice, Nim, Stub, ThreeWay, check_tree

import pymcts
from pymcts import MCTS, PUCT, CustomRule, Rollout, SearchConfig, StateEvaluator
from pymcts.games import check_game

GAME = pymcts.make_game("connect4")
START = GAME.initial_state()


class Blind(Nim):
    observation_shape = pymcts.Game.observation_shape
    observe = pymcts.Game.observe


def exact(states):
    return np.zeros((len(states), 3)), [0.9 if stones % 4 else -0.9 for stones, _ in states]


def through_observe(game):
    net = Stub(game)
    return StateEvaluator(lambda states: net(np.float32([game.observe(s) for s in states])))


def puct(q, visits, priors):
    urgency = 0.2 * np.sqrt(priors[visits > 0].sum()) * (visits == 0)
    return q - urgency + 1.5 * priors * np.sqrt(1 + visits.sum()) / (1 + visits)


@pytest.mark.parametrize("pipeline", [False, True])
@pytest.mark.parametrize("game", [GAME, Dice(), ThreeWay(20)], ids=type)
def test_states_give_the_search_that_their_observations_give(game, pipeline):
    config = SearchConfig(200, cache_mb=0)
    results = [
        MCTS(game, evaluator, config, seed=0, pipeline=pipeline).search(game.initial_state())
        for evaluator in (through_observe(game), Stub(game))
    ]
    np.testing.assert_array_equal(results[0].q, results[1].q)


def test_states_come_in_batches():
    sizes, evaluator = [], through_observe(GAME)
    counting = StateEvaluator(lambda states: sizes.append(len(states)) or evaluator.fn(states))
    result = MCTS(GAME, counting, SearchConfig(600), batch_size=16).search(START)
    assert (max(sizes), sum(sizes)) == (16, result.stats.evaluations)


@pytest.mark.parametrize("audit", [False, True])
def test_a_game_without_observe_is_searched_by_its_states(audit):
    game = Blind(22)
    check_game(game, games=5)
    config = SearchConfig(20, solver=False, noise=False, temperature=0)
    (episode,) = pymcts.self_play(game, StateEvaluator(exact), config, audit=audit)
    assert (episode.actions[0], episode.returns[0]) == (1, 1)


def test_a_network_is_refused_a_game_without_observe(tmp_path):
    with pytest.raises(pymcts.GameError, match="Blind has no observe"):
        MCTS(Blind(), Stub(Blind()))
    with pytest.raises(pymcts.GameError, match="Blind has no observe"):
        pymcts.train(Blind(), tmp_path / "run")


def test_states_have_no_canonical_form():
    with pytest.raises(ValueError, match="StateEvaluator"):
        MCTS(GAME, through_observe(GAME), SearchConfig(canonical=True))


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("transpositions", [False, True])
@pytest.mark.parametrize("game", [GAME, Dice(), ThreeWay(20)], ids=type)
def test_puct_rebuilt_in_numpy_gives_pucts_visits(game, transpositions, batch_size):
    configs = (
        SearchConfig(300, rule=rule, solver=False, transpositions=transpositions)
        for rule in (CustomRule(puct), PUCT())
    )
    ours, theirs = (
        MCTS(game, Stub(game), config, batch_size=batch_size, seed=0).search(game.initial_state())
        for config in configs
    )
    np.testing.assert_array_equal(ours.visits, theirs.visits)


def test_a_formula_sees_every_legal_move_on_the_callers_thread():
    game, seen = pymcts.make_game("gomoku:size=9"), set()

    def formula(q, visits, priors):
        seen.add((threading.get_ident(), round(priors.sum(), 4)))
        return -visits

    config = SearchConfig(200, rule=CustomRule(formula))
    result = MCTS(game, Rollout(4), config, threads=4).search(game.initial_state())
    assert seen == {(threading.get_ident(), 1)}
    assert set(result.visits) == {2, 3}


def test_a_formula_that_would_choose_a_proven_move_still_lets_the_solver_finish():
    config = SearchConfig(10_000, rule=CustomRule(lambda q, visits, priors: visits))
    assert MCTS(Nim(8), Rollout(), config).search((8, 0)).proven == -1


@pytest.mark.parametrize(
    ("scores", "message"),
    [(None, "each of 7 moves"), ([1, 2], "each of 7 moves"), ([np.nan] * 7, r"\[nan")],
)
def test_bad_scores_are_named_and_leave_the_tree_sound(scores, message):
    def formula(q, visits, priors):
        return scores if visits.sum() == 30 else puct(q, visits, priors)

    mcts = MCTS(GAME, Stub(GAME), SearchConfig(100, rule=CustomRule(formula)), pipeline=True)
    with pytest.raises(ValueError, match=message):
        mcts.search(START)
    check_tree(mcts)


def test_a_search_whose_formula_refers_to_it_is_collected():
    class Owner:
        def __init__(self):
            self.mcts = MCTS(GAME, config=SearchConfig(10, rule=CustomRule(self.formula)))

        def formula(self, q, visits, priors):
            return priors

    owner = Owner()
    owner.mcts.search(START)
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


def test_a_stepper_keeps_its_formula_alive():
    steps = pymcts.Stepper.search(GAME, [START], SearchConfig(20, rule=CustomRule(puct)))
    gc.collect()
    while (observations := steps.take()) is not None:
        steps.give(*Stub(GAME)(observations))
    assert steps.results()[0].visits.sum() == 20
