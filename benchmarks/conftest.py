import gc
import statistics
import time

import pytest

_ratios = []


def pytest_addoption(parser):
    parser.addoption("--release", metavar="PYTHON", help="that of release 0.2, for test_backend.py")
    parser.addoption("--alpha-zero-general", metavar="CHECKOUT", help="for test_drop_in.py")
    parser.addoption("--alphazero-gomoku", metavar="CHECKOUT", help="for test_drop_in.py")


@pytest.fixture
def race(benchmark):
    """Times contenders in turn, so that a noisy machine slows them alike.

    Each contender does its work and returns how much it did. The result is the median rate of
    each. The best would flatter one thread: one core is left in peace more often than two are.
    """

    def run(contenders, rounds=5):
        measured = {name: [] for name in contenders}

        def one_round():
            for name, work in contenders.items():
                gc.collect()  # Else one may pay for a pass over all that earlier tests have left.
                start = time.perf_counter()
                amount = work()
                measured[name].append(amount / (time.perf_counter() - start))

        benchmark.pedantic(one_round, rounds=rounds)
        rates = {name: statistics.median(each) for name, each in measured.items()}
        benchmark.extra_info.update(rates)
        return rates

    return run


@pytest.fixture
def target(request):
    """Reports a ratio with the figures behind it, and fails if it is under its target.

    Some targets are not met yet, or only on a quiet machine. Such a ratio is reported as short of
    its target, and fails only under `floor`, which guards what has been reached.
    """

    def check(ratio, least, figures, floor=None):
        shown = ", ".join(f"{name} {figure:,.0f}" for name, figure in figures.items())
        verdict = "target" if ratio >= least else "SHORT of the target"
        _ratios.append(f"{request.node.name}: {ratio:.2f} ({verdict} {least}); {shown}")
        assert ratio >= (floor or least)

    return check


def pytest_terminal_summary(terminalreporter):
    if _ratios:
        terminalreporter.section("ratios")
        terminalreporter.write_line("\n".join(_ratios))
