"""How pymcts's self-play grows with one thing at a time, from Gomoku 8x8 on one thread."""

from collections.abc import Iterator

import torch

import pymcts
from benchmarks.suite.games import GOMOKU8, SIMULATIONS, done, gomoku, play_trivially
from benchmarks.suite.measure import CORES, Row, rate
from benchmarks.workloads import plain
from pymcts.nn import TorchEvaluator
from pymcts.nn.model import Model, ModelSpec

NET_SIMULATIONS = 8
TRIVIAL, NET = "trivial evaluator", f"2x32 net, torch, {NET_SIMULATIONS} simulations"


def measure(checkout: object) -> Iterator[Row]:
    game = pymcts.make_game(GOMOKU8.pymcts_name)
    torch.manual_seed(0)
    net = TorchEvaluator(Model(ModelSpec.of(game, GOMOKU8.pymcts_name, net={})))

    def trivial(axis, x, board=GOMOKU8, batch_size=16, threads=1, simulations=SIMULATIONS):
        games = max(2 * batch_size, 8)
        rates = rate(lambda: done(play_trivially(board, games, batch_size, threads, simulations)))
        return Row(axis, TRIVIAL, f"batch {batch_size}", threads, *rates, x)

    def with_net(axis, x, batch_size, threads=1):
        options = {"games": 2 * batch_size, "batch_size": batch_size, "threads": threads, "seed": 0}
        rates = rate(lambda: done(pymcts.self_play(game, net, plain(NET_SIMULATIONS), **options)))
        return Row(axis, NET, f"batch {batch_size}", threads, *rates, x)

    pymcts.self_play(game, net, plain(1))  # the first batch prepares the net
    for threads in sorted({CORES, *(2**power for power in range(CORES.bit_length()))}):
        yield trivial("threads", threads, batch_size=128, threads=threads)
        yield with_net("threads", threads, batch_size=128, threads=threads)
    for size in (1, 4, 16, 64):
        yield trivial("batch size", size, batch_size=size)
        yield with_net("batch size", size, batch_size=size)
    for size in (6, 8, 15, 19):
        yield trivial("board size", size, board=gomoku(size))
    for simulations in (SIMULATIONS // 10, SIMULATIONS, SIMULATIONS * 10):
        yield trivial("simulations", simulations, simulations=simulations)
