"""mctx on all the work. XLA uses every core."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.suite import games, peer_mctx
from benchmarks.suite.measure import CORES, Row, fastest

# Each size takes seconds to compile, so only the likely best are tried.
BATCH_SIZES = {
    "Connect Four": (256,),
    "Gomoku 8x8": (1, 16),
    "Gomoku 15x15": (1,),
    games.NET_WORK: (16,),
}


def measure(checkout: Path | None) -> Iterator[Row]:
    for board in games.BOARDS:
        episodes = games.play_trivially(board, 8, 8, 1)
        yield best(board.title, board, episodes, lambda n, b=board: peer_mctx.trivial(b, n))
    if checkout:
        from pymcts.nn import OnnxEvaluator

        game, model = games.trained_net(checkout)
        episodes = games.play_with_net(game, OnnxEvaluator(model, game), 2, CORES)
        yield best(games.NET_WORK, games.GOMOKU8, episodes, lambda _: peer_mctx.with_net(model))


def best(work: str, board: games.Board, episodes: list, judge_for) -> Row:
    def candidate(size: int):
        lines = games.spread(episodes, size)
        return f"Gumbel, batch {size}", peer_mctx.searches(board, lines, judge_for(size))

    name, _, rates = fastest(map(candidate, BATCH_SIZES[work]), rounds=2)
    return Row(work, "mctx", name, CORES, *rates)
