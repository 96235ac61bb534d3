"""The cost of the search itself: plain PUCT with an evaluator that does nothing."""

from collections.abc import Iterator
from functools import partial

from benchmarks.suite.games import CONNECT4, GOMOKU8, GOMOKU15, Board, done, play_trivially
from benchmarks.suite.measure import THREAD_COUNTS, Done, Row, fastest

GAMES = {CONNECT4: 256, GOMOKU8: 128, GOMOKU15: 64}


def measure(checkout: object) -> Iterator[Row]:
    for board, games in GAMES.items():
        for threads in THREAD_COUNTS:
            sizes = (min(threads * games // share, games) for share in (4, 2))
            candidates = {f"batch {size}": partial(play, board, size, threads) for size in sizes}
            name, _, best = fastest(candidates.items(), rounds=2)
            yield Row(board.title, "pymcts", f"{games} games, {name}", threads, *best)


def play(board: Board, batch_size: int, threads: int) -> Done:
    return done(play_trivially(board, GAMES[board], batch_size, threads))
