"""The record of a game's rules notices other rules, and nothing else."""

import itertools
import json

import numpy as np
import pytest
from toys import Corridor, Dice, ExtraTurns, Nim, Treasure

from pymcts import make_game
from pymcts.games import rules
from pymcts.games.rules import Rules


def changed(game, **members):
    vars(game).update(members)
    return game


def stored(game):
    return Rules(**json.loads(json.dumps(vars(Rules.of(game)))))


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        (Nim(), changed(Nim(), discount=0.99), "discount is 0.99, not 1.0"),
        (Nim(), changed(Nim(), zero_sum=False), "zero_sum is False"),
        (Nim(), changed(Nim(), step_rewards=True), "step_rewards is True"),
        (Nim(), changed(Nim(), value_range=None), "value_range is None"),
        (Nim(), Nim(11), "observe gives another answer in the initial state"),
        (Nim(), ExtraTurns(), "player gives"),
        (Nim(), changed(Nim(), legal_actions=lambda _: [0]), "legal_actions gives"),
        (Corridor(900), Corridor(901), "is_terminal gives False, not True, after 900 moves"),
        (Dice(), Dice(odds=0.41), "chance_outcomes gives"),
        (Treasure(scale=1e-9), Treasure(scale=1.01e-9), "rewards gives"),
        (make_game("gomoku:size=5"), make_game("gomoku:size=5,connect=3"), "is_terminal gives"),
    ],
)
def test_other_rules_are_named(old, new, difference):
    record = stored(old)
    assert record.difference(old) is None
    assert record.difference(new).startswith(difference)


def test_an_observation_that_is_only_rearranged_differs():
    old, new = Dice(), Dice()
    new.observe = lambda state: old.observe(state)[::-1]
    assert stored(old).difference(new).startswith("observe")


def test_rounding_order_and_representation_are_no_rules():
    old, new = Treasure(scale=1 / 3), Treasure(scale=float(np.float32(1 / 3)))
    new.legal_actions = lambda _: np.array([2, 0, 1])
    new.observe = lambda state: np.array(old.observe(state)) * (1 + 2e-7)
    new.cache = {}
    assert stored(old).difference(new) is None


def test_an_endless_game_and_a_slow_one_are_recorded_in_part(monkeypatch):
    assert [len(game["moves"]) for game in Rules.of(Corridor()).games] == [10_000]
    monkeypatch.setattr(rules, "monotonic", itertools.count().__next__)  # a second for each move
    assert [len(game["moves"]) for game in Rules.of(Corridor()).games] == [6]
