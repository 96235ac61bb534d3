"""The single-threaded peers, with an evaluator that does nothing."""

from collections.abc import Iterator

import torch

from benchmarks.suite import peer_gumbel_mcts, peer_openspiel
from benchmarks.suite.games import CONNECT4, GOMOKU8, GOMOKU15, Board, play_trivially, spread
from benchmarks.suite.measure import CORES, Row, fastest, on_every_core, rate

BATCH_SIZES = {CONNECT4: (256, 1024), GOMOKU8: (128, 512), GOMOKU15: (64, 256)}


def measure(checkout: object) -> Iterator[Row]:
    torch.set_num_threads(1)
    for board, sizes in BATCH_SIZES.items():
        yield from on_board(board, sizes)


def on_board(board: Board, sizes: tuple[int, ...]) -> Iterator[Row]:
    episodes = play_trivially(board, 16, 16, 1)

    def gumbel_mcts(size: int):
        judge = peer_gumbel_mcts.trivial(board, size)
        return peer_gumbel_mcts.searches(board, spread(episodes, size), judge)

    openspiel = peer_openspiel.searches(board, spread(episodes, 2 * sizes[0]))
    contenders = {
        "OpenSpiel": ("C++ evaluator", openspiel, rate(openspiel, rounds=3)),
        "gumbel-mcts": fastest(((f"batch {size}", gumbel_mcts(size)) for size in sizes), rounds=3),
    }
    for engine, (name, work, best) in contenders.items():
        yield Row(board.title, engine, name, 1, *best)
        yield Row(board.title, f"{engine}, a process a core", name, CORES, *on_every_core(work, 3))
