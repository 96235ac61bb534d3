"""How often a Connect Four model wins, moving first against a perfect player.

    pip install ".[peers]"
    python benchmarks/perfect_player.py connect4

The first player can force a win, and one wrong move throws it away. The opponent is Markus Thill's
solver, bitbully. It draws at random among the moves that hold out longest. Those always open
with `44444`, so `--free-replies` lets it draw its first replies from all moves, which lose alike.
"""

import argparse
import random
from collections import Counter
from functools import cache

import bitbully

import pymcts

GAME = pymcts.make_game("connect4")
SOLVER = bitbully.BitBully()

Line = tuple[int, ...]


@cache
def scores(line: Line) -> dict[int, int]:
    """Each column's exact score for the mover: positive if it wins, and higher for a sooner win."""
    return SOLVER.score_all_moves(bitbully.Board(line))


def play(mcts: pymcts.MCTS, rng: random.Random, free_replies: int) -> tuple[Line, bool]:
    """The moves up to the end of a won game, or else up to the mistake; and whether it was won."""
    state, line = GAME.initial_state(), ()
    while not GAME.is_terminal(state):
        known = scores(line)
        if GAME.player(state) == 0:
            column = mcts.search(state).action
            if known[column] <= 0:
                return (*line, column), False
        else:
            enough = (min if len(line) < 2 * free_replies else max)(known.values())
            column = rng.choice([each for each in sorted(known) if known[each] >= enough])
        state, line = GAME.next_state(state, column), (*line, column)
    return line, True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--simulations", type=int, default=10_000)
    parser.add_argument("--games", type=int, default=40)
    parser.add_argument("--free-replies", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    model = pymcts.load_model(options.model, game=GAME)
    mcts = pymcts.MCTS(GAME, model, pymcts.SearchConfig(options.simulations), seed=options.seed)
    rng = random.Random(options.seed)
    games = [play(mcts, rng, options.free_replies) for _ in range(options.games)]

    mistakes = Counter(line for line, is_won in games if not is_won)
    different = len({line for line, _ in games})
    print(f"won {len(games) - mistakes.total()} of {len(games)}, in {different} different games")
    for line, count in mistakes.most_common():
        print(f"{count} thrown away by the last move of", "".join(str(each + 1) for each in line))


if __name__ == "__main__":
    main()
