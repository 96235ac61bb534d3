"""`solve` on a `Problem`, whose actions cannot be listed."""

import asyncio
import math
import random

import numpy as np
import pytest

from pymcts import EvaluatorError, Problem, solve


class Walk:
    """A state is a list of steps, and so cannot be hashed. Its score is their sum."""

    def __init__(self, drift=0.0, first=1.0, unit=1.0):
        self.drift, self.first, self.unit = drift, first, unit
        self.rng, self.batches, self.children = random.Random(0), [], []

    def __call__(self, states):
        self.batches.append(states)
        steps = [
            self.rng.gauss(self.drift, 1) if x else self.rng.gauss(0, self.first) for x in states
        ]
        children = [[*state, step] for state, step in zip(states, steps, strict=True)]
        self.children += children
        return [(child, self.unit * sum(child)) for child in children]


def test_it_spends_its_budget_in_batches_and_returns_the_best_children():
    best = solve(Problem([], walk := Walk()), simulations=50, batch_size=8, runners_up=2, seed=0)
    assert list(map(len, walk.batches)) == [8] * 6 + [2]
    ranked = sorted(walk.children, key=sum, reverse=True)
    assert [each.state for each in (best, *best.runners_up)] == ranked[:3]
    assert (best.total, best.simulations) == (sum(best.state), 50)
    assert best.actions == [best.state[: n + 1] for n in range(len(best.state))]


def test_it_goes_deep_where_that_pays_and_wide_where_it_does_not():
    def from_root(walk):
        solve(Problem([], walk), simulations=200, seed=0)
        return sum(len(child) == 1 for child in walk.children)

    assert from_root(Walk()) < 40
    assert from_root(Walk(drift=-5, first=3)) > 160


def test_the_unit_of_the_scores_changes_nothing():
    found = [
        solve(Problem([], Walk(unit=x)), simulations=60, seed=0).state for x in (1e-200, 1e200)
    ]
    assert found[0] == found[1]


def test_penalties_do_not_mislead_it():
    def expand(states):
        return [(x, -1e9 if walk.rng.random() < 0.1 else score) for x, score in walk(states)]

    walk = Walk()
    assert solve(Problem([], expand), simulations=300, seed=0).total > 30


def test_an_infinite_score_is_the_best_and_a_score_may_be_an_array():
    problem = Problem(0, lambda xs: [(x + 1, np.array([math.inf if x == 1 else x])) for x in xs])
    best = solve(problem, simulations=100, seed=0)
    assert (best.state, best.total) == (2, math.inf)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda replies: replies[1:],
        lambda replies: [([], "7"), *replies[1:]],
        lambda replies: [asyncio.CancelledError(), *replies[1:]],
    ],
)
def test_one_bad_reply_loses_no_other_child(spoil):
    def expand(states):
        return spoil(walk(states)) if len(walk.batches) == 5 else walk(states)

    walk = Walk()
    with pytest.warns(UserWarning, match="of 40 children failed"):
        assert solve(Problem([], expand), simulations=40, seed=0).simulations == 40


def test_equal_scores_still_lead_deep():
    problem = Problem(0, lambda depths: [(depth + 1, float(depth >= 3)) for depth in depths])
    assert solve(problem, simulations=300, seed=0).total == 1


@pytest.mark.parametrize("failure", [None, ([], math.nan), ([], None)])
def test_a_dead_end_does_not_end_the_search(failure):
    def expand(states):
        return [
            failure if len(x) == 2 else reply for x, reply in zip(states, walk(states), strict=True)
        ]

    walk = Walk()
    best = solve(Problem([], expand), simulations=200, seed=0)
    assert (best.simulations, len(best.state)) == (200, 2)
    assert sum(len(child) <= 2 for child in walk.children) > 60


def test_exceptions_fail_their_children_and_are_reported():
    def expand(states):
        replies = walk(states)
        if len(walk.batches) == 2:
            raise TimeoutError("the service is busy")
        return [ValueError("no answer"), *replies[1:]]

    walk = Walk()
    with pytest.warns(UserWarning, match="13 of 40 children failed; .*no answer"):
        solve(Problem([], expand), simulations=40, seed=0)
    assert len(walk.children) == 40


def test_a_broken_function_is_not_called_for_the_whole_budget():
    with pytest.raises(EvaluatorError, match="all 40 children, the last with ZeroDivisionError"):
        solve(Problem(0, lambda _: 1 / 0), simulations=10**6)


@pytest.mark.parametrize("expand", [lambda _: None, lambda _: [(1, 1)], lambda x: [3.0] * len(x)])
def test_a_reply_of_the_wrong_shape_is_explained(expand):
    with pytest.raises(EvaluatorError, match=r"^expand"):
        solve(Problem(0, expand))


def test_ctrl_c_keeps_the_best_so_far():
    def expand(states):
        if len(walk.batches) == 3:
            raise KeyboardInterrupt
        return walk(states)

    walk = Walk()
    best = solve(Problem([], expand), seconds=100)
    assert (best.interrupted, best.state) == (True, max(walk.children, key=sum))
