"""The CPU's runtimes on one core: their speed, and what int8 costs in strength.

python benchmarks/runtimes.py GAME MODEL [--games N] [--simulations N]
"""

import argparse
import time

import numpy as np
import torch

import pymcts
from pymcts.arena import Player, make_player, play_match
from pymcts.arena.players import game_for
from pymcts.nn.runtimes.choice import make_evaluator

ROUNDS = 15


def evaluations_a_second(evaluator, batch: np.ndarray) -> float:
    start, rows = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < 0.04:
        rows += len(evaluator(batch)[0])
    return rows / spent


def show_speed(nets: dict, batch: np.ndarray) -> dict[str, float]:
    """The runtimes take turns, since a core's speed drifts. Returns their median rates."""
    rates = np.array(
        [[evaluations_a_second(net, batch) for net in nets.values()] for _ in range(ROUNDS)]
    )
    ratios, medians = rates / rates[:, [list(nets).index("onnx")]], np.median(rates, 0)
    for name, rate, ratio in zip(nets, medians, ratios.T, strict=True):
        print(
            f"{name}, batch {len(batch)}: {rate:,.0f} evaluations a second, "
            f"{np.median(ratio):.2f}x onnx ({ratio.min():.2f} to {ratio.max():.2f})"
        )
    return dict(zip(nets, medians, strict=True))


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
    names = "native", "torch", "onnx", "int8"
    nets = {name: make_evaluator(name, model, game, "cpu") for name in names}
    config = pymcts.SearchConfig(options.simulations)
    episodes = pymcts.self_play(game, nets["onnx"], config, games=32, threads=1, seed=1)

    positions = np.concatenate([episode.observations for episode in episodes])
    *_, rates = [show_speed(nets, positions[:rows]) for rows in (1, 8, 64)]
    show_accuracy(nets["int8"], nets["onnx"], episodes)

    exact = Player(f"native:{options.simulations}", nets["native"], config)
    in_equal_time = round(options.simulations * rates["int8"] / rates["native"])
    for budget in (options.simulations, in_equal_time):
        int8 = Player(f"int8:{budget}", nets["int8"], pymcts.SearchConfig(budget))
        print(play_match(game, int8, exact, games=options.games, threads=1), flush=True)


if __name__ == "__main__":
    main()
