"""A chess model as a UCI engine against Stockfish at a set strength. python-chess is the referee.

    python benchmarks/chess_match.py --elo 1800 --games 100

Each side has one thread, and neither ponders. Each opening is two random plies, played both ways.
"""

import argparse
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import mean

import chess
import chess.engine

from pymcts.arena.ratings import score_interval


def opening(number: int) -> chess.Board:
    board, rng = chess.Board(), random.Random(number)
    for _ in range(2):
        board.push(rng.choice(list(board.legal_moves)))
    return board


def play(options: argparse.Namespace, number: int) -> float:
    """The model's score in that game."""
    command = [sys.executable, "-m", "pymcts", "engine", "chess", options.model, "--threads", "1"]
    start, limit = chess.engine.SimpleEngine.popen_uci, chess.engine.Limit(time=options.seconds)
    board, side = opening(number // 2), number % 2 == 0
    with start(command) as ours, start(options.program) as stockfish:
        stockfish.configure({"UCI_LimitStrength": True, "UCI_Elo": options.elo})
        while not (board.is_game_over() or board.is_repetition() or board.is_fifty_moves()):
            board.push((ours if board.turn == side else stockfish).play(board, limit).move)
    score = float(board.turn != side) if board.is_checkmate() else 0.5
    print(f"game {number + 1}: {score} after {board.ply()} plies", flush=True)
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="chess")
    parser.add_argument("--elo", type=int, default=1800)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each move")
    parser.add_argument("--at-once", type=int, default=2, help="games, each of which takes a core")
    parser.add_argument("--program", default="stockfish")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.at_once) as pool:
        scores = list(pool.map(partial(play, options), range(options.games)))
    low, high = score_interval([mean(scores[at : at + 2]) for at in range(0, len(scores), 2)])
    tally = f"+{scores.count(1)} ={scores.count(0.5)} -{scores.count(0)}"
    print(f"{tally}: {mean(scores):.1%} ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
