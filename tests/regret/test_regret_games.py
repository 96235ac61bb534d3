import itertools
import json
import math

import numpy as np
import pytest

from pymcts import regret
from pymcts.errors import FileError, GameError
from pymcts.regret import Chance, Decision, Terminal


def test_uniform_kuhn_has_the_published_exploitability():
    assert regret.make_game("kuhn").evaluate().exploitability == pytest.approx(0.458333, abs=1e-6)


def test_bar_is_best_for_two():
    game, go, stay = regret.make_game("bar-crowding"), [1, 0], [0, 1]
    assert game.evaluate([go, stay, stay]).payoffs.tolist() == [0, 1, 1]
    assert game.evaluate([go, stay, go]).payoffs.tolist() == [2, 1, 2]
    assert game.evaluate([go, stay, go]).exploitability == 0
    assert game.evaluate([go, go, go]).payoffs.tolist() == [-1, -1, -1]
    assert game.evaluate([go, go, go]).exploitability == 2


def test_any_payoff_array_agrees_with_brute_force():
    rng = np.random.default_rng(0)
    payoffs = rng.normal(size=(2, 4, 3, 3))
    mixed = [rng.dirichlet(np.ones(size)) for size in (2, 4, 3)]

    def value(strategies):
        return np.einsum("a,b,c,abcp->p", *strategies, payoffs)

    best = [
        max(value([*mixed[:p], pure, *mixed[p + 1 :]])[p] for pure in np.eye(len(mixed[p])))
        for p in range(3)
    ]
    solution = regret.NormalGame(payoffs).evaluate(mixed)
    assert solution.payoffs == pytest.approx(value(mixed))
    assert solution.exploitability == pytest.approx(np.mean(best - value(mixed)))


@pytest.mark.parametrize(
    ("payoffs", "message"),
    [
        ([[1, 2], [3]], "ragged"),
        ([[1, math.nan]], r"nan at \[0, 1\]"),
        ([[math.inf]], "finite"),
        ([["1"]], "only numbers"),
        ([[None]], "only numbers"),
        ([1, 2], "shape"),
        ([[]], "shape"),
        (np.zeros((2, 2, 3)), "shape"),
        (np.broadcast_to(0.0, (10**5, 10**5)), "too large"),
    ],
)
def test_bad_payoffs_are_refused(payoffs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        regret.NormalGame(payoffs)


@pytest.mark.parametrize(
    "strategy", [[0.5, 0.5], [0.5, 0.5, 0.5], [2, -1, 0], [math.nan, 0, 1], [], 1, {"X": [1, 0, 0]}]
)
def test_strategy_that_is_no_distribution_is_refused(strategy):
    with pytest.raises(ValueError, match="the strategy"):
        regret.Trainer(regret.make_game("rps"), [regret.FixedStrategy(strategy), regret.CFR()])


def test_weighted_chance_and_a_player_who_never_moves():
    nodes = {
        "deal": Chance({"low": "low", "high": "high"}, [0.25, 0.75]),
        "low": Decision(0, "blind", {"stay": (0, 0), "bet": (-1, 1)}),
        "high": Decision(0, "blind", {"stay": (0, 0), "bet": (1, -1)}),
    }
    game = regret.ExtensiveGame(lambda state: nodes.get(state) or Terminal(state), "deal")
    solution = regret.solve(game, 100)
    assert solution.payoffs == pytest.approx([0.5, -0.5], abs=0.001)
    assert solution.strategies[1] == {}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (lambda n: Decision(0, "same", {"a": n + 1}) if n < 2 else Terminal((0, 0)), "recall"),
        (lambda n: Decision(0, str(n), {"a": n + 1}), "too large"),
        (lambda n: Chance({str(a): n + 1 for a in range(9)}), "too large"),
        (lambda n: Decision(0, "stuck", {}), "at least one"),
        (lambda n: Terminal((0,)), "2 payoffs"),
        (lambda n: None, "must return"),
    ],
)
def test_faulty_rules_are_refused(rules, message):
    with pytest.raises(GameError, match=message):
        regret.ExtensiveGame(rules, 0)


def test_a_large_tree_that_random_play_would_miss_is_refused_without_enumerating_it():
    calls = itertools.count()

    def bidding(bid):  # 2**24 nodes, though random bids reach the top in three or four moves
        assert next(calls) < 50_000
        higher = {str(each): each for each in range(bid + 1, 26)}
        return Chance(higher) if higher else Terminal((0, 0))

    with pytest.raises(GameError, match="too large"):
        regret.ExtensiveGame(bidding, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_payoff_file_is_read_as_people_save_it(tmp_path, encoding):
    content = {"payoffs": [[3, -1], [-1, 1]], "actions": [["é", "b"], ["c", "d"]]}
    path = tmp_path / "game.json"
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    game = regret.make_game(str(path))
    assert game.actions[0] == ("é", "b")
    assert regret.solve(game, 200).payoffs[0] == pytest.approx(1 / 3, abs=0.001)


def test_any_other_file_is_refused_by_name(tmp_path):
    path = tmp_path / "game.json"
    odd = [None, 1, "ab", [], [[]], [[1], [2, 3]], [[10**400]], {"a": 1}, [[True]], [["a"], "b"]]
    contents = [{"payoffs": a, "actions": b} for a, b in itertools.product(odd, odd)]
    contents += [{"payoffs": [[1]], "actions": actions} for actions in odd[1:]]
    for text in ["", "[" * 100_000, "[[NaN]]", *map(json.dumps, odd + contents)]:
        path.write_text(text)
        with pytest.raises(FileError, match=r"game\.json"):
            regret.make_game(str(path))
