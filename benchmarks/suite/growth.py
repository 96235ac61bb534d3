"""How pymcts's self-play grows with one thing at a time, from Gomoku 8x8 on one thread."""

from dataclasses import replace

import torch

import pymcts
from benchmarks.suite.games import GOMOKU8, SIMULATIONS, done, gomoku, play_trivially
from benchmarks.suite.race import CORES, Row, Work, rate
from benchmarks.workloads import plain
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec

ROUNDS = 3
NET_SIMULATIONS = 8
TRIVIAL, NET = "trivial evaluator", f"2x32 net, {NET_SIMULATIONS} simulations"


def measure(checkout: object) -> list[Row]:
    game = pymcts.make_game(GOMOKU8.pymcts_name)
    torch.manual_seed(0)
    net = Model(ModelSpec.of(game, GOMOKU8.pymcts_name, net={}))
    points: list[tuple[Row, Work]] = []

    def trivial(axis, x, board=GOMOKU8, batch_size=16, threads=1, simulations=SIMULATIONS):
        arguments = board, max(2 * batch_size, 8), batch_size, threads, simulations
        row = Row(axis, TRIVIAL, f"batch {batch_size}", threads, (), x)
        points.append((row, lambda: done(play_trivially(*arguments))))

    def with_net(axis, x, batch_size, threads=1):
        options = {"games": 2 * batch_size, "batch_size": batch_size, "threads": threads, "seed": 0}
        row, config = Row(axis, NET, f"batch {batch_size}", threads, (), x), plain(NET_SIMULATIONS)
        points.append((row, lambda: done(pymcts.self_play(game, net, config, **options))))

    for threads in sorted({CORES, *(2**power for power in range(CORES.bit_length()))}):
        trivial("threads", threads, batch_size=128, threads=threads)
        with_net("threads", threads, batch_size=128, threads=threads)
    for size in (1, 4, 16, 64):
        trivial("batch size", size, batch_size=size)
        with_net("batch size", size, batch_size=size)
    for size in (6, 8, 15, 19):
        trivial("board size", size, board=gomoku(size))
    for simulations in (SIMULATIONS // 10, SIMULATIONS, SIMULATIONS * 10):
        trivial("simulations", simulations, simulations=simulations)

    rounds = [[rate(work) for _, work in points] for _ in range(ROUNDS)]
    return [replace(row, rounds=own) for (row, _), *own in zip(points, *rounds, strict=True)]
