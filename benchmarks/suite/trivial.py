"""The cost of the search itself: plain PUCT, with an evaluator that does nothing."""

from functools import partial

from benchmarks.suite.games import CONNECT4, GOMOKU8, GOMOKU15, Board, done, play_trivially, spread
from benchmarks.suite.race import CORES, THREAD_COUNTS, Contender, Done, Row, Work, race

ROUNDS = 7
GAMES = {CONNECT4: 256, GOMOKU8: 128, GOMOKU15: 64}
PEER_BATCHES = {CONNECT4: (256, 1024), GOMOKU8: (128, 512), GOMOKU15: (64, 256)}
# Each size takes mctx seconds to compile, so only the likely best are tried.
MCTX_BATCHES = {CONNECT4: (256,), GOMOKU8: (1, 16), GOMOKU15: (1,)}


def measure(checkout: object) -> list[Row]:
    return [row for board in GAMES for row in race(board.title, contenders(board), ROUNDS)]


def contenders(board: Board) -> list[Contender]:
    entered = []
    for cores in THREAD_COUNTS:
        entered += [
            Contender("pymcts", cores, partial(ours, board, cores)),
            Contender("gumbel-mcts", cores, partial(gumbel_mcts, board), copies=cores > 1),
            Contender("OpenSpiel", cores, partial(openspiel, board), copies=cores > 1),
        ]
    if CORES > 1:
        entered.append(Contender("pymcts", CORES, partial(ours, board, 1), copies=True))
    return [*entered, Contender("mctx", CORES, partial(mctx, board))]


def ours(board: Board, threads: int) -> dict[str, Work]:
    games, works = GAMES[board], {}

    def play(size: int, pipeline: bool) -> Done:
        return done(play_trivially(board, games, size, threads, pipeline=pipeline))

    for size in (games // 4, games // 2, games):
        works[f"{games} games, batch {size}"] = partial(play, size, False)
        if threads > 1 and size < games:
            works[f"{games} games, batch {size}, pipeline"] = partial(play, size, True)
    return works


def gumbel_mcts(board: Board) -> dict[str, Work]:
    from benchmarks.suite import peer_gumbel_mcts as peer

    episodes = play_trivially(board, 16, 16, 1)
    return {
        f"batch {size}": peer.searches(board, spread(episodes, size), peer.trivial(board, size))
        for size in PEER_BATCHES[board]
    }


def openspiel(board: Board) -> dict[str, Work]:
    from benchmarks.suite import peer_openspiel as peer

    lines = spread(play_trivially(board, 16, 16, 1), 2 * PEER_BATCHES[board][0])
    return {"C++ evaluator": peer.searches(board, lines)}


def mctx(board: Board) -> dict[str, Work]:
    from benchmarks.suite import peer_mctx as peer

    episodes = play_trivially(board, 8, 8, 1)
    return {
        f"Gumbel, batch {size}": peer.searches(
            board, spread(episodes, size), peer.trivial(board, size)
        )
        for size in MCTX_BATCHES[board]
    }
