"""Gomoku 8x8 with AlphaZero_Gomoku's trained net, on every core."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch

from benchmarks.suite.games import GOMOKU8, NET_WORK, done, play_with_net, spread, trained_net
from benchmarks.suite.race import CORES, Contender, Done, Row, Work, race
from pymcts.nn.runtimes import Runtime
from pymcts.nn.runtimes.choice import make_evaluator
from pymcts.nn.runtimes.onnx import random_positions

ROUNDS = 3
GAMES = 64  # as many trees as the fastest peer searches at once


def measure(checkout: Path) -> list[Row]:
    def entered(engine: str, prepare, *arguments: object, copies: bool = False) -> Contender:
        return Contender(engine, CORES, partial(prepare, checkout, *arguments), copies)

    contenders = [
        entered("bare net, native", bare),
        entered("pymcts", ours),
        entered("gumbel-mcts, onnx", gumbel_mcts, "onnx", CORES),
        entered("gumbel-mcts, onnx", gumbel_mcts, "onnx", 1, copies=True),
        entered("gumbel-mcts, lent pymcts's runtime", gumbel_mcts, "native", 1, copies=True),
        entered("AlphaZero_Gomoku", original, copies=True),
        entered("mctx", mctx),
        entered("pymcts, beside a busy process", ours_beside_a_busy_process),
    ]
    return race(NET_WORK, contenders, ROUNDS)


def bare(checkout: Path) -> dict[str, Work]:
    game, model = trained_net(checkout)
    net, batch = make_evaluator("native", model, game), random_positions(game, 128)

    def work() -> Done:
        with net.using(CORES):
            return Done(0, sum(len(net(batch)[0]) for _ in range(64)))

    return {"batch 128": work}


def ours(checkout: Path) -> dict[str, Work]:
    game, model = trained_net(checkout)
    return {f"{GAMES} games": lambda: done(play_with_net(game, model, GAMES, CORES))}


def ours_beside_a_busy_process(checkout: Path) -> dict[str, Work]:
    ((settings, play),) = ours(checkout).items()
    # It watches its parent, so that it never outlives the suite.
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"

    def work() -> Done:
        with subprocess.Popen([sys.executable, "-c", spin]) as process:
            try:
                return play()
            finally:
                process.kill()

    return {settings: work}


def gumbel_mcts(checkout: Path, runtime: Runtime, threads: int) -> dict[str, Work]:
    from benchmarks.suite import peer_gumbel_mcts as peer

    torch.set_num_threads(1)
    game, model = trained_net(checkout)
    net, episodes = make_evaluator(runtime, model, game), play_with_net(game, model, 4, 1)

    def work(searches: Work) -> Done:
        with net.using(threads):
            return searches()

    return {
        f"batch {size}": partial(
            work, peer.searches(GOMOKU8, spread(episodes, size), peer.with_net(net))
        )
        for size in (32, 64)
    }


def original(checkout: Path) -> dict[str, Work]:
    from benchmarks.suite import peer_original as peer

    torch.set_num_threads(1)
    game, model = trained_net(checkout)
    return {"torch": peer.searches(checkout, model, spread(play_with_net(game, model, 4, 1), 4))}


def mctx(checkout: Path) -> dict[str, Work]:
    from benchmarks.suite import peer_mctx as peer

    game, model = trained_net(checkout)
    lines = spread(play_with_net(game, model, 2, 1), 16)
    return {"Gumbel, batch 16": peer.searches(GOMOKU8, lines, peer.with_net(model))}
