"""Decoding and search, with the bundled model and with an untrained one."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pymcts
from pymcts.cli.app import main
from pymcts.errors import EvaluatorError
from pymcts.solving.completion import Maximum
from pymcts.tsp import Problem, decoding, load_policy, read_problem, read_tour, solve, solve_many
from pymcts.tsp.config import NetConfig
from pymcts.tsp.decoding import Batch, augment, roll_out
from pymcts.tsp.network import BUNDLED, Encoding, Policy
from pymcts.tsp.search import Completions, PartialTours, complete, tsp_game

BUDGETS = {
    "greedy": {},
    "multistart": {},
    "x8": {},
    "sampling": {"simulations": 200},
    "search": {"simulations": 200},
}


@pytest.fixture(scope="module")
def bundled():
    return load_policy()


@pytest.fixture
def untrained():
    torch.manual_seed(0)
    return Policy(NetConfig(width=16, layers=1, heads=2, hidden=16, distance_bias=False))


def uniform(*shape):
    return np.random.default_rng(0).random((*shape, 2))


def optimum(cities):
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, len(cities)))])
    return Problem(cities).distances()[tours, np.roll(tours, 1, axis=1)].sum(1).min()


def test_the_eight_forms_come_in_the_papers_order():
    x, y = 0.125, 0.25
    forms = [[x, y], [1 - x, y], [x, 1 - y], [1 - x, 1 - y]]
    forms += [[y, x], [1 - y, x], [y, 1 - x], [1 - y, 1 - x]]
    assert augment(np.array([[x, y]]))[:, 0].tolist() == forms


def test_completing_a_prefix_of_a_greedy_tour_gives_that_tour(bundled):
    with torch.no_grad():
        encoding = bundled(torch.tensor(uniform(4, 9), dtype=torch.float32))
    views, placed = np.array([3, 0, 3, 3, 1]), np.array([1, 8, 5, 2, 4])
    tours = roll_out(encoding)[0].numpy()[views, np.arange(5)]
    order = np.array([[*t[:n], *sorted(t[n:])] for t, n in zip(tours, placed, strict=True)])
    logits, completed = complete(encoding, PartialTours(views, placed, order), 9 - placed)
    assert completed.tolist() == tours.tolist()
    assert logits.argmax(1).tolist() == tours[np.arange(5), placed].tolist()


def test_the_native_game_keeps_the_rules_and_pays_minus_the_length():
    problem = Problem(uniform(5))
    game = tsp_game(problem.distances(), views=8)
    pymcts.check_game(game, games=5)
    state = game.initial_state()
    for action in [2, 4, 1]:
        state = game.next_state(state, action)
    assert game.observe(state)[:4].tolist() == [2, 2, 4, 1]
    assert sorted(game.legal_actions(state)) == [0, 2, 3]
    for action in [0, 3, 2]:
        state = game.next_state(state, action)
    assert game.rewards(state)[0] == pytest.approx(-problem.length([4, 1, 0, 3, 2]))


def test_backup_keeps_the_best_return_and_not_the_mean():
    cities = uniform(5)
    game = tsp_game(Problem(cities).distances(), views=1)

    def pessimist(rows):
        return np.zeros((len(rows), 5)), np.full(len(rows), -9.0)

    config = pymcts.SearchConfig(5000, rule=Maximum(c=100))
    result = pymcts.MCTS(game, pessimist, config).search(game.next_state(game.initial_state(), 0))
    assert result.q == pytest.approx([-optimum(cities)] * 5)
    assert result.value == pytest.approx(-optimum(cities))


def test_remembered_values_equal_fresh_rollouts(bundled, monkeypatch):
    evaluate, remembered = Completions.__call__, []

    def counted(encoding, partial, steps, deadline):
        remembered.extend(steps == 0)
        return complete(encoding, partial, steps, deadline)

    def checked(self, observations):
        found = evaluate(self, observations)
        rows = observations.astype(np.int64)
        if rows[:, 1].all():
            partial = PartialTours(rows[:, 0], rows[:, 1], rows[:, 2:])
            _, tours = complete(self._encoding, partial, 10 - partial.placed)
            lengths = self._batch.lengths(self._instance, tours)
            assert -found.values * self.unit == pytest.approx(lengths, rel=1e-6)
        return found

    monkeypatch.setattr(Completions, "__call__", checked)
    monkeypatch.setattr("pymcts.tsp.search.complete", counted)
    solve_many(uniform(2, 10), bundled, simulations=400)
    assert 0.2 < np.mean(remembered) < 1


def test_search_encodes_once_and_finds_optima_that_x8_misses(untrained):
    instances, calls = uniform(48, 7), []
    best = [optimum(cities) for cities in instances]
    x8 = [solution.length for solution in solve_many(instances, untrained, method="x8")]
    assert sum(x8) > 1.01 * sum(best)
    untrained.register_forward_hook(lambda *_: calls.append(1))
    found = solve_many(instances, untrained, simulations=8000, threads=1)
    assert [solution.length for solution in found] == pytest.approx(best)
    assert len(calls) == 1


def test_each_method_improves_on_the_one_it_starts_from(untrained):
    instances = [*uniform(16, 10), uniform(7)]
    lengths = {}
    for method, budget in BUDGETS.items():
        found = solve_many(instances, untrained, method=method, **budget)
        lengths[method] = np.array([solution.length for solution in found])
    steps = [("greedy", "multistart"), ("multistart", "x8"), ("x8", "sampling"), ("x8", "search")]
    for worse, better in steps:
        assert (lengths[better] <= lengths[worse] + 1e-9).all()
        assert lengths[better].sum() < lengths[worse].sum()


@pytest.mark.parametrize("method", ["sampling", "search"])
def test_a_counted_budget_repeats_and_a_spent_one_gives_x8(untrained, method):
    options = {"cities": uniform(12), "model": untrained}
    first, second = (solve(**options, method=method, simulations=300, threads=n) for n in (1, 2))
    assert first == second
    assert solve(**options, method=method, seconds=1e-9) == solve(**options, method="x8")


@pytest.mark.parametrize("method", ["sampling", "search"])
@pytest.mark.parametrize("steps", [0, 50, 100, 170, 400])
def test_time_runs_out_within_a_step_in_every_phase(untrained, monkeypatch, method, steps):
    """The clock is the count of decoding steps, of which a tour of 40 cities takes 38."""
    greedy, logits, taken = solve(uniform(40), untrained, method="greedy"), Encoding.logits, []

    def counted(*call):
        taken.append(result := logits(*call))
        return result

    monkeypatch.setattr(Encoding, "logits", counted)
    monkeypatch.setattr(decoding, "time", SimpleNamespace(monotonic=lambda: 100 * len(taken)))
    found = solve(uniform(40), untrained, method=method, seconds=100 * steps + 99, threads=1)
    assert len(taken) == max(38, steps + 1)
    assert found.length <= greedy.length


def test_a_small_instance_gets_all_of_x8_however_short_the_time(untrained):
    assert solve(uniform(30), untrained, seconds=1e-9) == solve(uniform(30), untrained, method="x8")


@pytest.mark.parametrize("method", ["multistart", "x8"])
def test_a_method_without_a_budget_is_never_cut_short(untrained, monkeypatch, method):
    whole = solve(uniform(40), untrained, method=method)
    hours = itertools.count(step=3600)
    monkeypatch.setattr(decoding, "time", SimpleNamespace(monotonic=lambda: next(hours)))
    assert solve(uniform(40), untrained, method=method) == whole


def test_ample_time_changes_nothing(untrained):
    instances = uniform(2, 30)
    timed = solve_many(instances, untrained, simulations=300, seconds=1e5)
    assert timed == solve_many(instances, untrained, simulations=300)


@pytest.mark.parametrize("method", BUDGETS)
def test_tiny_and_coincident_instances_work(bundled, method):
    instances = [[[1, 1]], [[0, 0], [3, 4]], [[0, 0], [3, 0], [3, 4]], [[2, 2]] * 6]
    instances += [[[0, 0], [5, 0], [0, 0], [5, 0], [2, 0]], Problem([[1, 1]], "GEO")]
    found = solve_many(instances, bundled, method=method, **BUDGETS[method])
    assert [solution.length for solution in found] == [0, 10, 12, 0, 10, 0]


def test_units_and_origin_do_not_change_the_tour(bundled):
    moved = solve(uniform(20) * 1e-3 + 5e6, bundled, method="x8")
    assert moved.length * 1e3 == pytest.approx(solve(uniform(20), method="x8").length, rel=1e-4)


@pytest.mark.parametrize("method", BUDGETS)
def test_no_method_depends_on_the_unit_or_the_origin(untrained, method):
    cities = (uniform(12) * 1024).round()  # With powers of two below, no digit is lost.
    tours = [
        solve((cities + origin) * unit, untrained, method=method, **BUDGETS[method]).tour
        for unit, origin in [(1, 0), (2.0**-200, 0), (2.0**200, -(2.0**30))]
    ]
    assert tours[0] == tours[1] == tours[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cities": [[0, 1], [np.nan, 2]]}, "city 1 is at"),
        ({"cities": np.zeros((4, 3))}, r"must be \[cities, 2\]"),
        ({"cities": np.zeros((1001, 2))}, "limit of 1,000"),
        ({"method": "2-opt"}, "method must be one of"),
        ({"method": "x8", "seconds": 1}, "only sampling and search"),
        ({"seconds": -1}, "seconds must be above 0"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        solve(**{"cities": uniform(5)} | options)


def test_a_model_that_gives_nan_is_refused(untrained):
    torch.nn.init.constant_(untrained.embed.bias, np.nan)
    with pytest.raises(EvaluatorError, match="NaN"):
        Batch([Problem(uniform(5))], untrained, forms=1)


def test_the_bundled_model_is_small_and_within_its_stated_gaps(bundled, shared_data):
    assert BUNDLED.stat().st_size < 2_000_000
    for name, best in [("eil51", 426), ("berlin52", 7542), ("burma14", 3323)]:
        problem = read_problem(shared_data / "tsplib" / f"{name}.tsp")
        assert best <= solve(problem, bundled, simulations=20_000, threads=1).length <= 1.03 * best


def test_the_command_prints_json_and_writes_a_tour_and_a_plot(tmp_path, capsys):
    file, tour, plot = (tmp_path / name for name in ("in.csv", "out.tour", "out.png"))
    file.write_text("name;u;v\n$a^$;0;0\nc;1,5;2\nb;1,5;0\nd;0;2\n")
    options = ["--simulations", "50", "--out", str(tour), "--plot", str(plot), "--json"]
    assert main(["tsp", "solve", str(file), "--columns", "u,v", *options]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["length"] == 7
    assert result["tour"] in ([0, 2, 1, 3], [0, 3, 1, 2])
    assert read_tour(tour, read_problem(file, columns=[2, 3])).tolist() == result["tour"]
    assert plot.read_bytes().startswith(b"\x89PNG")

    assert main(["tsp", "solve", str(file), "--columns=2,3", "--out", str(file)]) == 2
    assert "must be different files" in capsys.readouterr().err
