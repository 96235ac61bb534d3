"""Self-play on one single-core Ray actor and on two, and what limits a larger cluster.

Start a cluster with two CPUs (docs/ray.md), then: python benchmarks/ray_scaling.py ADDRESS
"""

import argparse
import pickle
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pymcts
from pymcts.settings import read_toml
from pymcts.training.config import TrainConfig, WorkersConfig
from pymcts.training.workers import open_workers
from pymcts.training.workers.jobs import Bench, SelfPlay
from pymcts.training.workers.remote import pack


def one_iteration(game):
    """The default recipe's first iteration, on one thread: its model, settings and metrics."""
    rows = []
    with tempfile.TemporaryDirectory() as out:
        model = pymcts.train(
            game, out, iterations=1, settings={"threads": 1}, on_iteration=rows.append
        )
        return model, TrainConfig.from_tables(read_toml(Path(out, "config.toml"))), rows[0]


def play(workers, model, config, games):
    job = SelfPlay(range(games), 0, config.search, config.play, config.self_play.batch_size)
    began = time.perf_counter()
    parts = workers.start(job, model)(lambda _: None)
    return parts, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("--game", default="connect4")
    parser.add_argument("--games", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    game = pymcts.make_game(options.game)
    model, config, row = one_iteration(game)
    rates = {}
    for actors in (1, 2):
        bench, settings = Bench(game, 1, "cpu"), WorkersConfig(actors=actors)
        with closing(open_workers(bench, settings, options.address)) as workers:
            play(workers, model, config, 32)  # The actors import torch.
            timed = [play(workers, model, config, options.games) for _ in range(options.repeats)]
        parts = timed[0][0]
        samples = sum(len(episode.values) for part in parts for episode in part)
        rates[actors] = samples / statistics.median(seconds for _, seconds in timed)
        print(f"{actors} actors: {rates[actors]:,.0f} samples/s")
    print(f"two against one: {rates[2] / rates[1]:.2f}x")
    print(f"sent back: {len(pickle.dumps(parts)) / samples:,.0f} bytes a sample")
    print(f"weights: {len(pack(model, 'net')):,} bytes a version")
    learned = row["new_samples"] / row["training_seconds"]
    print(
        f"one trainer thread takes {learned:,.0f} new samples/s at reuse {config.optimizer.reuse}"
    )


if __name__ == "__main__":
    main()
