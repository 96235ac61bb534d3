"""One position at a time: a batched search against the sequential one, at equal time a move.

    python benchmarks/batched_strength.py connect4 connect4 --seconds 0.01 --pairs 50

The arena batches across games, which is not what a lone search can do, so this plays its own.
"""

import argparse
import random

import pymcts
from pymcts.arena.ratings import score_interval
from pymcts.games.playthrough import default_opening_moves, draw_opening
from pymcts.nn import TorchEvaluator

MAX_MOVES = 1000


def first_players_score(game: pymcts.Game, state: object, seats: list[pymcts.MCTS]) -> float:
    while not game.is_terminal(state):
        state = game.next_state(state, seats[game.player(state)].search(state).action)
    return (game.rewards(state)[0] + 1) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=0.02)
    parser.add_argument("--pairs", type=int, default=50)
    parser.add_argument("--torch", action="store_true", help="in place of the native runtime")
    options = parser.parse_args()

    game = pymcts.make_game(options.game)
    model = pymcts.load_model(options.model, game=game)
    evaluator = TorchEvaluator(model) if options.torch else model
    config = pymcts.SearchConfig(None, seconds=options.seconds)
    batched = pymcts.MCTS(game, evaluator, config, seed=0)
    sequential = pymcts.MCTS(game, evaluator, config, batch_size=1, seed=0)
    rng, moves = random.Random(0), default_opening_moves(game, MAX_MOVES)
    scores = []
    for _ in range(options.pairs):
        state = draw_opening(game, moves, MAX_MOVES, rng).state
        as_first = first_players_score(game, state, [batched, sequential])
        as_second = 1 - first_players_score(game, state, [sequential, batched])
        scores.append((as_first + as_second) / 2)
    low, high = score_interval(scores)
    mean = sum(scores) / len(scores)
    print(f"batched scores {mean:.3f} ({low:.3f} to {high:.3f}) in {2 * len(scores)} games")


if __name__ == "__main__":
    main()
