"""mctx on all the work. XLA uses every core."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.suite import games, peer_mctx
from benchmarks.suite.measure import CORES, Row, fastest

SETTINGS = {
    "Connect Four": [("MuZero", 64), ("Gumbel", 64), ("Gumbel", 256)],
    "Gomoku 8x8": [("MuZero", 1), ("Gumbel", 1), ("MuZero", 16), ("Gumbel", 16)],
    "Gomoku 15x15": [("MuZero", 1), ("Gumbel", 1), ("Gumbel", 8)],
    games.NET_WORK: [("Gumbel", 16)],
}


def measure(checkout: Path | None) -> Iterator[Row]:
    for board in games.BOARDS:
        episodes = games.play_trivially(board, 32, 32, 1)
        yield best(board.title, board, episodes, lambda n, b=board: peer_mctx.trivial(b, n))
    if checkout:
        from pymcts.nn import OnnxEvaluator

        game, model = games.trained_net(checkout)
        episodes = games.play_with_net(game, OnnxEvaluator(model, game), 6, CORES)
        yield best(games.NET_WORK, games.GOMOKU8, episodes, lambda _: peer_mctx.with_net(model))


def best(work: str, board: games.Board, episodes: list, judge_for) -> Row:
    def candidate(policy: str, size: int):
        lines = games.spread(episodes, size)
        return f"{policy}, batch {size}", peer_mctx.searches(board, lines, judge_for(size), policy)

    name, _, rates = fastest((candidate(*each) for each in SETTINGS[work]), rounds=2)
    return Row(work, "mctx", name, CORES, *rates)
