"""AlphaZero_Gomoku's net: bare, which is the limit, and in pymcts's self-play through ONNX."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.suite.games import NET_WORK, done, play_with_net, trained_net
from benchmarks.suite.measure import CORES, THREAD_COUNTS, Done, Row, rate
from pymcts.nn.runtimes import Runtime, make_evaluator
from pymcts.nn.runtimes.onnx import random_positions

GAMES = 64  # as many trees as the fastest peer searches at once


def measure(checkout: Path) -> Iterator[Row]:
    for runtime in ("torch", "onnx", "int8"):
        yield from bare(checkout, runtime)
    yield self_play(checkout, "onnx")


def bare(checkout: Path, runtime: Runtime) -> Iterator[Row]:
    game, model = trained_net(checkout)
    net, batch = make_evaluator(runtime, model, game), random_positions(game, 128)
    for threads in THREAD_COUNTS:
        with net.using(threads):
            rates = rate(lambda: Done(0, sum(len(net(batch)[0]) for _ in range(4))), rounds=8)
        yield Row(NET_WORK, f"bare net, {runtime}", "batch 128", threads, *rates)


def self_play(checkout: Path, runtime: Runtime, condition: str = "") -> Row:
    game, model = trained_net(checkout)
    net = make_evaluator(runtime, model, game)
    rates = rate(lambda: done(play_with_net(game, net, GAMES, CORES)))
    return Row(NET_WORK, f"pymcts, {runtime}{condition}", f"{GAMES} games", CORES, *rates)
