"""The peers with AlphaZero_Gomoku's net. gumbel-mcts is lent pymcts's evaluators, its fastest."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.suite import peer_gumbel_mcts, peer_original
from benchmarks.suite.games import GOMOKU8, NET_WORK, play_with_net, spread, trained_net
from benchmarks.suite.measure import CORES, THREAD_COUNTS, Row, on_every_core, rate
from pymcts.nn.runtimes import make_evaluator

BATCH_SIZES = {"torch": 128, "onnx": 64}


def measure(checkout: Path) -> Iterator[Row]:
    torch.set_num_threads(1)
    game, model = trained_net(checkout)
    evaluators = {name: make_evaluator(name, model, game) for name in BATCH_SIZES}
    episodes = play_with_net(game, evaluators["onnx"], 4, 1)

    for name, size in BATCH_SIZES.items():
        judge = peer_gumbel_mcts.with_net(evaluators[name])
        work = peer_gumbel_mcts.searches(GOMOKU8, spread(episodes, size), judge)
        with evaluators[name].using(CORES):
            rates = rate(work)
        yield Row(NET_WORK, f"gumbel-mcts, {name}", f"batch {size}", CORES, *rates)
        work = peer_gumbel_mcts.searches(GOMOKU8, spread(episodes, size // 2), judge)
        engine = f"gumbel-mcts, {name}, a process a core"
        yield Row(NET_WORK, engine, f"batch {size // 2}", CORES, *on_every_core(work))

    work = peer_original.searches(checkout, model, spread(episodes, 4))
    yield Row(NET_WORK, "AlphaZero_Gomoku, a process a core", "torch", CORES, *on_every_core(work))
    for threads in THREAD_COUNTS:  # last, since a fork after an OpenMP team hangs
        torch.set_num_threads(threads)
        yield Row(NET_WORK, "AlphaZero_Gomoku", "torch", threads, *rate(work))
