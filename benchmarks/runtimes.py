"""torch, ONNX Runtime and int8 on one core: their speed, and what int8 costs in strength.

python benchmarks/runtimes.py GAME MODEL [--games N] [--simulations N]
"""

import argparse
import time

import numpy as np
import torch

import pymcts
from pymcts.arena import Player, make_player, play_match
from pymcts.arena.players import game_for
from pymcts.nn.runtimes import make_evaluator


def evaluations_a_second(evaluator, batch: np.ndarray, rounds: int = 3) -> float:
    def once() -> float:
        start, rows = time.process_time(), 0
        while (spent := time.process_time() - start) < 0.1:
            rows += len(evaluator(batch)[0])
        return rows / spent

    return max(once() for _ in range(rounds))


def show_accuracy(int8, exact, episodes: list[pymcts.Episode]) -> None:
    positions = np.concatenate([episode.observations for episode in episodes])
    legal = np.concatenate([episode.legal for episode in episodes])
    (ours, our_values), (theirs, their_values) = int8(positions), exact(positions)
    p, q = (torch.tensor(np.where(legal, x, -np.inf)).softmax(1).numpy() for x in (ours, theirs))
    print(
        f"int8 on {len(positions):,} positions of self-play: "
        f"same first choice {np.mean(p.argmax(1) == q.argmax(1)):.1%}, "
        f"policy mass moved {np.abs(p - q).sum(1).mean() / 2:.1%}, "
        f"mean value error {np.abs(our_values - their_values).mean():.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game")
    parser.add_argument("model")
    parser.add_argument("--games", type=int, default=400)
    parser.add_argument("--simulations", type=int, default=16)
    options = parser.parse_args()
    torch.set_num_threads(1)
    game = pymcts.make_game(options.game)
    player = make_player(options.model, game)
    game, model = game_for(player, game), player.evaluator
    nets = {name: make_evaluator(name, model, game, "cpu") for name in ("torch", "onnx", "int8")}
    config = pymcts.SearchConfig(options.simulations)
    episodes = pymcts.self_play(game, nets["onnx"], config, games=32, threads=1, seed=1)

    batch, rates = np.concatenate([episode.observations for episode in episodes])[:64], {}
    for name, net in nets.items():
        *small, rates[name] = (evaluations_a_second(net, batch[:rows]) for rows in (1, 8, 64))
        print(f"{name} at batch 1, 8, 64:", *(f"{rate:,.0f}" for rate in (*small, rates[name])))
    show_accuracy(nets["int8"], nets["onnx"], episodes)

    exact = Player(f"onnx:{options.simulations}", nets["onnx"], config)
    for budget in (options.simulations, round(options.simulations * rates["int8"] / rates["onnx"])):
        int8 = Player(f"int8:{budget}", nets["int8"], pymcts.SearchConfig(budget))
        print(play_match(game, int8, exact, games=options.games, threads=1), flush=True)


if __name__ == "__main__":
    main()
