"""Self-play on one single-core Ray actor and on two, and the figures that limit a large cluster.

Start a cluster with two CPUs (docs/ray.md), then: python benchmarks/ray_scaling.py ADDRESS
"""

import argparse
import pickle
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pymcts
from pymcts._support.settings import read_toml
from pymcts.training.algorithms import ALGORITHMS
from pymcts.training.config import TrainConfig, WorkersConfig
from pymcts.training.lanes import open_lanes
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.lanes.remote import pack


def short_run(game):
    """Two small iterations of the game's recipe on one thread: model, settings, last metrics."""
    rows, settings = [], {"threads": 1, "self_play.games": 64}
    with tempfile.TemporaryDirectory() as out:
        model = pymcts.train(game, out, iterations=2, settings=settings, on_iteration=rows.append)
        return model, TrainConfig.from_tables(read_toml(Path(out, "config.toml"))), rows[-1]


def play(lanes, model, config, games):
    targets = ALGORITHMS[config.algorithm](config, None, None).targets(config)
    batch_size = config.self_play.batch_size
    job = SelfPlayJob(range(games), 0, config.search, config.play, batch_size, targets)
    began = time.perf_counter()
    played = lanes.start(job, model)(lambda _: None)
    return time.perf_counter() - began, played


def samples_per_second(lanes, model, config, games, repeats):
    """The median of `repeats`. Prints it, its range, and the work and bytes that a sample costs."""
    rounds = [play(lanes, model, config, games) for _ in range(repeats)]
    rounds.sort(key=lambda each: each[0])
    (shortest, _), (seconds, played), (longest, _) = rounds[0], rounds[repeats // 2], rounds[-1]
    samples, evaluations = played.samples.size, played.totals["evaluations"]
    size = len(pickle.dumps(played))
    print(
        f"{games} games: {samples / seconds:,.0f} samples/s "
        f"({samples / longest:,.0f} to {samples / shortest:,.0f}), each of "
        f"{evaluations / samples:.1f} evaluations and {size / samples:.0f} bytes"
    )
    return samples / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--game", default="connect4")
    parser.add_argument("--games", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    game, games = pymcts.make_game(options.game), options.games
    model, config, row = short_run(game)
    print(f"weights: {len(pack(model, 'net')):,} bytes a version")
    learned, reuse = row["new_samples"] / row["training_seconds"], config.optimizer.reuse
    print(f"one trainer thread takes {learned:,.0f} new samples/s at reuse {reuse:g}")

    machine, rates = Lane(game, 1, "cpu", config.runtime), []
    open_with = partial(open_lanes, machine, has_latent_states=False)
    for actors, sizes in (1, [games // 2, games]), (2, [games]):
        print(f"actors: {actors}")
        with closing(open_with(WorkersConfig(actors=actors), ray=options.address)) as lanes:
            if lanes.count != actors:
                raise SystemExit("the cluster needs two CPUs")
            play(lanes, model, config, 16)  # The actors import torch.
            rates += [samples_per_second(lanes, model, config, n, options.repeats) for n in sizes]
    print("two local processes, without Ray:")
    with closing(open_with(WorkersConfig(processes=2))) as lanes:
        play(lanes, model, config, 16)
        samples_per_second(lanes, model, config, games, options.repeats)
    half, whole, shared = rates
    print(f"two against one: {shared / whole:.2f}x on the same games in all, ", end="")
    print(f"{shared / half:.2f}x on the same number each")


if __name__ == "__main__":
    main()
