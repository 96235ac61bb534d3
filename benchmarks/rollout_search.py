"""UCT with one rollout from the empty board: one thread, no solver, 100,000 simulations.

As a script it prints how much the resident memory grows for each simulation, in bytes:

    python benchmarks/rollout_search.py pymcts connect4
"""

import re
import sys
from pathlib import Path

import pyspiel

import pymcts

GAMES = {
    "connect4": {"pymcts": "connect4", "openspiel": "connect_four"},
    "gomoku15": {"pymcts": "gomoku:size=15", "openspiel": "gomoku(size=15)"},
    "go9": {"pymcts": "go:size=9", "openspiel": "go(board_size=9,komi=7.5)"},
}


def pymcts_search(name: str, simulations: int = 100_000) -> int:
    game = pymcts.make_game(GAMES[name]["pymcts"])
    config = pymcts.SearchConfig(simulations, rule=pymcts.UCT(2**0.5), solver=False)
    mcts = pymcts.MCTS(game, pymcts.Rollout(), config, batch_size=1, threads=1, seed=0)
    return mcts.search(game.initial_state()).stats.simulations


def openspiel_search(name: str, simulations: int = 100_000) -> int:
    game = pyspiel.load_game(GAMES[name]["openspiel"])
    rollouts = pyspiel.RandomRolloutEvaluator(1, 0)
    bot = pyspiel.MCTSBot(game, rollouts, 2**0.5, simulations, 100_000, False, 0, False)
    return bot.mcts_search(game.new_initial_state()).explore_count


SEARCHES = {"pymcts": pymcts_search, "openspiel": openspiel_search}


def resident_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    search, game = SEARCHES[sys.argv[1]], sys.argv[2]
    search(game, 10)  # loads the code
    before = resident_bytes("VmRSS")
    done = search(game)
    print((resident_bytes("VmHWM") - before) / done)
