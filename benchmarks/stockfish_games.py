"""Writes games that Stockfish plays against itself, with its evaluations, as PGN to train on.

    python benchmarks/stockfish_games.py games.pgn --positions 1000000 --seed 0

A search meets many positions that follow a blunder, so some moves are random. They are marked ??,
and so are not learned. The side that is ahead makes most of them, which keeps the game open.
"""

import argparse
import random
import re
import subprocess
from pathlib import Path

import pymcts
from pymcts.games.chess import uci_names
from pymcts.games.playthrough import Playthrough

OPENING, LAST_COMEBACK, LONGEST = 8, 80, 240  # plies
AHEAD = 250  # centipawns
SCORE = re.compile(r" score (cp|mate) (-?\d+)")


class Stockfish:
    def __init__(self, process: subprocess.Popen[str], depth: int) -> None:
        self._process, self._depth = process, depth

    def search(self, fen: str) -> tuple[str, bool, int]:
        """The best move, whether a mate is found, and the mover's moves to it or centipawns."""
        print(f"position fen {fen}\ngo depth {self._depth}", file=self._process.stdin, flush=True)
        last = ""
        for reply in self._process.stdout:
            if reply.startswith("bestmove"):
                unit, score = SCORE.search(last).groups()
                return reply.split()[1], unit == "mate", int(score)
            last = reply
        raise RuntimeError("Stockfish has ended")


def chance_of_blunder(ply: int, is_ahead: bool) -> float:
    if ply < OPENING:
        return 0.25
    return 0.15 if is_ahead and ply < LAST_COMEBACK else 0.02


def play(game: pymcts.Game, engine: Stockfish, rng: random.Random) -> tuple[str, int]:
    """One game's text, and its number of plies. As in any PGN, an evaluation follows its move."""
    line, words = Playthrough.start(game), []
    while line.mover is not None and line.plies < LONGEST:
        best, is_mate, score = engine.search(game.state_text(line.state))
        for_white = -score if line.mover else score
        words.append(f"{{[%eval #{for_white}]}}" if is_mate else f"{{[%eval {for_white / 100}]}}")
        actions = {name: action for action, name in uci_names(line).items()}
        is_blunder = rng.random() < chance_of_blunder(line.plies, score > AHEAD and not is_mate)
        action = actions[rng.choice(list(actions)) if is_blunder else best]
        number = "" if line.mover else f"{line.plies // 2 + 1}."
        words.append(number + game.action_name(line.state, action) + "??" * is_blunder)
        line = line.after(action)
    result = {1: "1-0", 0: "1/2-1/2", -1: "0-1"}[line.returns[0]]
    return f'[Result "{result}"]\n\n{" ".join(words)} {result}\n\n', line.plies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--positions", type=int, default=1_000_000)
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--program", default="stockfish")
    options = parser.parse_args()
    game, rng, positions = pymcts.make_game("chess"), random.Random(options.seed), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([options.program], **pipes) as process, options.file.open("w") as file:
        engine = Stockfish(process, options.depth)
        while positions < options.positions:
            text, plies = play(game, engine, rng)
            file.write(text)
            positions += plies


if __name__ == "__main__":
    main()
