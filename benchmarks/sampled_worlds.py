"""The search over information sets, against searching sampled worlds as if they were open.

    python benchmarks/sampled_worlds.py openspiel:oh_hell --seconds 0.004 --worlds 4 16

Both use UCT with the same rollouts, and have the same time for a move.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from hidden import lead

import pymcts
from pymcts.arena import Player, play_match


def with_open_cards(game: pymcts.Game) -> pymcts.Game:
    hiding = {name: getattr(pymcts.Game, name) for name in ("information", "resample")}
    opened = object.__new__(type("Open", (type(game),), hiding))
    vars(opened).update(vars(game))
    return opened


def sampled_worlds(game: pymcts.Game, worlds: int, seconds: float) -> Callable[[object], int]:
    config = pymcts.SearchConfig(rule=pymcts.UCT())
    mcts, rng = pymcts.MCTS(with_open_cards(game), config=config, seed=0), np.random.default_rng(0)

    def choose(state: object) -> int:
        seat, votes, end = game.player(state), 0, time.perf_counter() + seconds
        for left in range(worlds, 0, -1):
            world = game.resample(state, seat, rng)
            share = max((end - time.perf_counter()) / left, 1e-5)
            votes = votes + mcts.search(world, seconds=share).policy
        return int(np.argmax(votes))

    return choose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game")
    parser.add_argument("--seconds", type=float, default=0.004)
    parser.add_argument("--worlds", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--games", type=int, default=300)
    options = parser.parse_args()
    game, ours = pymcts.make_game(options.game), f"uct:{options.seconds}s"
    for worlds in options.worlds:
        other = Player(f"{worlds} worlds", choose=sampled_worlds(game, worlds, options.seconds))
        match = play_match(game, ours, other, games=options.games, threads=1)
        print(f"{match}; lead {lead(match)}")


if __name__ == "__main__":
    main()
