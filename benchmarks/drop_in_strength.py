"""What batched mode costs in strength: `MCTSPlayer` against itself in exact mode, on Gomoku 8x8.

    python benchmarks/drop_in_strength.py CHECKOUT --playouts 400 --exact-playouts 400

CHECKOUT is AlphaZero_Gomoku, for its board and its trained net. Each random opening is played from
both sides. The net runs in ONNX Runtime, which shortens the match and changes nothing else.
"""

import argparse
import importlib
import random
import sys
from pathlib import Path

import numpy as np

import pymcts
from pymcts.arena.ratings import elo, score_interval
from pymcts.compat.alphazero_gomoku import MCTSPlayer
from pymcts.compat.shortcuts import softmax
from pymcts.nn import OnnxEvaluator

# A stone near the centre would decide the game by itself.
OPENING_CELLS = [cell for cell in range(64) if {0, 1, 6, 7} & set(divmod(cell, 8))]


class Net:
    def __init__(self, path: Path) -> None:
        model = pymcts.load_model(path)
        self._evaluate = OnnxEvaluator(model, pymcts.make_game(model.spec.game))

    def policy_value(self, planes):
        logits, values = self._evaluate(np.ascontiguousarray(planes, np.float32))
        return softmax(logits), values

    def policy_value_fn(self, board):
        priors, values = self.policy_value(board.current_state()[None])
        return zip(board.availables, priors[0, board.availables], strict=True), values[0]


def first_players_score(board, opening: list[int], players: list[MCTSPlayer]) -> float:
    board.init_board()
    for move in opening:
        board.do_move(move)
    while not board.game_end()[0]:
        board.do_move(players[board.get_current_player() - 1].get_action(board))
    return {1: 1, 2: 0, -1: 0.5}[board.game_end()[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--playouts", type=int, default=400)
    parser.add_argument("--exact-playouts", type=int, default=400)
    parser.add_argument("--leaves", type=int, help="a fixed number, in place of batched=True")
    parser.add_argument("--games", type=int, default=100)
    options = parser.parse_args()
    sys.path.insert(0, str(options.checkout))
    board = importlib.import_module("game").Board()
    net = Net(options.checkout / "best_policy_8_8_5.model")
    batching = {"batched": options.leaves or True, "net": net.policy_value}
    batched = MCTSPlayer(net.policy_value_fn, n_playout=options.playouts, **batching)
    exact = MCTSPlayer(net.policy_value_fn, n_playout=options.exact_playouts)

    np.random.seed(0)
    pairs = []
    for number in range(options.games // 2):
        opening = random.Random(number).sample(OPENING_CELLS, 2)
        first = first_players_score(board, opening, [batched, exact])
        pairs.append((first + 1 - first_players_score(board, opening, [exact, batched])) / 2)
    score, (low, high) = np.mean(pairs), score_interval(pairs)
    print(
        f"batched scores {score:.3f} ({low:.3f} to {high:.3f}) in {2 * len(pairs)} games: "
        f"{elo(score):+.0f} Elo ({elo(low):+.0f} to {elo(high):+.0f})"
    )


if __name__ == "__main__":
    main()
