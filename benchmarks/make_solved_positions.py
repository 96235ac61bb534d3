"""Makes six sets of solved Connect Four positions, for solved_positions.py.

    pip install ".[peers]"
    python benchmarks/make_solved_positions.py runs/solved

The positions come from random play, and Markus Thill's solver, bitbully, scores their moves. The
sets are those of Pascal Pons's benchmark: by the plies played, and by the plies that perfect play
has left.
"""

import argparse
import csv
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bitbully import BitBully, Board

BEGIN, MIDDLE, END = range(1, 15), range(15, 29), range(29, 42)
EASY, MEDIUM, HARD = range(14), range(14, 28), range(28, 42)
SETS = {
    "begin-easy": (BEGIN, EASY),
    "begin-medium": (BEGIN, MEDIUM),
    "begin-hard": (BEGIN, HARD),
    "middle-easy": (MIDDLE, EASY),
    "middle-medium": (MIDDLE, MEDIUM),
    "end-easy": (END, EASY),
}


def random_line(plies: int, rng: random.Random) -> list[int] | None:
    """Moves none of which lets the opponent win at once; None if there comes to be no such move."""
    board, line = Board(), []
    for _ in range(plies):
        if not (columns := sorted(board.legal_moves(non_losing=True))):
            return None
        line.append(rng.choice(columns))
        board.play(line[-1])
    return line


def solved_rows(played: range, left: range, rng: random.Random) -> Iterator[list[object]]:
    """Different positions without end, each as its moves and the score of each column."""
    solver, seen = BitBully(), set()
    while True:
        line = random_line(rng.choice(played), rng)
        if line is None or (board := Board(line)).uid() in seen:
            continue
        seen.add(board.uid())
        if solver.score_to_moves_left(solver.mtdf(board), board) in left:
            scores = solver.score_all_moves(board)
            yield ["".join(str(column + 1) for column in line), *map(scores.get, range(7))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--positions", type=int, default=1000, help="in each set")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name, (played, left) in SETS.items():
        rng = random.Random(f"{name} {options.seed}")
        rows = list(islice(solved_rows(played, left, rng), options.positions))
        with (path := options.out / f"{name}.tsv").open("w", newline="") as file:
            heading = ["moves", *(f"c{column}" for column in range(1, 8))]
            csv.writer(file, delimiter="\t").writerows([heading, *rows])
        print(f"{path}: {len(rows):,} positions", flush=True)


if __name__ == "__main__":
    main()
