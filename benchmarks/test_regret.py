"""How soon CFR+ brings Leduc poker to an exploitability of 0.01, against OpenSpiel's solvers."""

import time

import pytest

from pymcts import regret

pyspiel = pytest.importorskip("pyspiel")

TARGET = 0.01
STRIDE = 5  # Iterations between two looks at the exploitability.


def seconds_to_target(build, advance, exploitability):
    """Building the solver counts; looking does not."""
    start = time.perf_counter()
    solver = build()
    seconds = time.perf_counter() - start
    while exploitability(solver) > TARGET:
        start = time.perf_counter()
        advance(solver)
        seconds += time.perf_counter() - start
    return seconds


def time_pymcts():
    def build():
        game = regret.make_game("openspiel:leduc_poker")
        return regret.Trainer(game, [regret.CFRPlus(), regret.CFRPlus()])

    return seconds_to_target(
        build,
        lambda trainer: trainer.train(STRIDE, progress=False),
        lambda trainer: trainer.solution().exploitability,
    )


def time_openspiel(solver_class, convert=lambda policy: policy):
    game = pyspiel.load_game("leduc_poker")
    return seconds_to_target(
        lambda: solver_class(game),
        lambda solver: [solver.evaluate_and_update_policy() for _ in range(STRIDE)],
        lambda solver: pyspiel.exploitability(game, convert(solver.average_policy())),
    )


def test_cfr_plus_is_5x_sooner_than_openspiels_python_solver(benchmark, target):
    from open_spiel.python.algorithms.cfr import CFRPlusSolver
    from open_spiel.python.policy import python_policy_to_pyspiel_policy

    results = {
        "pymcts": benchmark.pedantic(time_pymcts, rounds=1),
        "OpenSpiel Python": time_openspiel(CFRPlusSolver, python_policy_to_pyspiel_policy),
        "OpenSpiel C++": time_openspiel(pyspiel.CFRPlusSolver),
    }
    benchmark.extra_info.update(results)
    ratio = results["OpenSpiel Python"] / results["pymcts"]
    target(ratio, 5, {f"{name} (ms)": 1000 * seconds for name, seconds in results.items()})
