"""The work: its games, pymcts playing them, and their positions in a form for the peers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pymcts
from benchmarks.suite.race import Done
from benchmarks.workloads import evaluations_of, plain, simulations_of, trivial

SIMULATIONS = 400
NET_WORK = "Gomoku 8x8, trained net"

Line = list[int]
"""The moves that lead to a position."""


@dataclass(frozen=True)
class Board:
    """A game of so many in a row."""

    title: str
    pymcts_name: str
    openspiel_name: str
    height: int
    width: int
    connect: int
    gravity: bool = False

    @property
    def actions(self) -> int:
        return self.width if self.gravity else self.height * self.width

    def cells(self, lines: list[Line]) -> np.ndarray:
        """[lines, cells + 1]: 0 for empty, else the player, 1 or 2; then 1 + the last cell."""
        boards = np.zeros((len(lines), self.height * self.width + 1), np.uint8)
        for board, line in zip(boards, lines, strict=True):
            for ply, cell in enumerate(line):
                if self.gravity:
                    cell += self.width * np.flatnonzero(board[cell : -1 : self.width] == 0)[-1]
                board[cell], board[-1] = 1 + ply % 2, 1 + cell
        return boards


def gomoku(size: int) -> Board:
    return Board(
        f"Gomoku {size}x{size}", f"gomoku:size={size}", f"gomoku(size={size})", size, size, 5
    )


CONNECT4 = Board("Connect Four", "connect4", "connect_four", 6, 7, 4, gravity=True)
GOMOKU8, GOMOKU15 = gomoku(8), gomoku(15)
BOARDS = [CONNECT4, GOMOKU8, GOMOKU15]


def play_trivially(
    board: Board,
    games: int,
    batch_size: int,
    threads: int,
    simulations: int = SIMULATIONS,
    pipeline: bool = False,
) -> list[pymcts.Episode]:
    game = pymcts.make_game(board.pymcts_name)
    return pymcts.self_play(
        game,
        trivial(game, batch_size),
        plain(simulations),
        games=games,
        batch_size=batch_size,
        threads=threads,
        pipeline=pipeline,
        seed=0,
    )


def trained_net(checkout: Path):
    """AlphaZero_Gomoku's net, and the game with the planes that it reads."""
    game = pymcts.make_game("gomoku:size=8,planes=flipped")
    return game, pymcts.load_model(checkout / "best_policy_8_8_5.model", game=game).eval()


def play_with_net(game, evaluator, games: int, threads: int) -> list[pymcts.Episode]:
    """At pymcts's defaults, which include the cache and the solver."""
    config = pymcts.SearchConfig(SIMULATIONS)
    return pymcts.self_play(game, evaluator, config, games=games, threads=threads, seed=0)


def done(episodes: list[pymcts.Episode]) -> Done:
    return Done(simulations_of(episodes), evaluations_of(episodes))


def spread(episodes: list[pymcts.Episode], count: int) -> list[Line]:
    """`count` of the games' positions, at even steps from the earliest to the latest."""
    lines = [episode.actions[:ply] for episode in episodes for ply in range(len(episode.actions))]
    lines.sort(key=len)
    return [lines[(2 * step + 1) * len(lines) // (2 * count)] for step in range(count)]
