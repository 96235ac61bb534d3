"""Self-play on one single-core Ray actor and on two, and the figures that limit a large cluster.

Start a cluster with two CPUs (docs/ray.md), then: python benchmarks/ray_scaling.py ADDRESS
"""

import argparse
import pickle
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pymcts
from pymcts._support.settings import read_toml
from pymcts.training.config import TrainConfig, WorkersConfig
from pymcts.training.workers import open_workers
from pymcts.training.workers.jobs import SelfPlayJob, WorkerSetup
from pymcts.training.workers.remote import pack


def short_run(game):
    """Two small iterations of the game's recipe on one thread: model, settings, last metrics."""
    rows, settings = [], {"threads": 1, "self_play.games": 64}
    with tempfile.TemporaryDirectory() as out:
        model = pymcts.train(game, out, iterations=2, settings=settings, on_iteration=rows.append)
        return model, TrainConfig.from_tables(read_toml(Path(out, "config.toml"))), rows[-1]


def play(workers, model, config, games):
    job = SelfPlayJob(range(games), 0, config.search, config.play, config.self_play.batch_size)
    began = time.perf_counter()
    parts = workers.start(job, model)(lambda _: None)
    return time.perf_counter() - began, parts


def samples_per_second(workers, model, config, games, repeats):
    """The median of `repeats`. Prints it, its range, and the work and bytes that a sample costs."""
    rounds = sorted(play(workers, model, config, games) for _ in range(repeats))
    (shortest, _), (seconds, parts), (longest, _) = rounds[0], rounds[repeats // 2], rounds[-1]
    episodes = [episode for part in parts for episode in part]
    samples = sum(len(episode.values) for episode in episodes)
    evaluations = sum(episode.evaluations for episode in episodes)
    size = len(pickle.dumps(parts))
    print(
        f"{games} games in {len(parts)} parts: {samples / seconds:,.0f} samples/s "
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

    setup, rates = WorkerSetup(game, 1, "cpu", config.runtime), []
    for actors, sizes in (1, [games // 2, games]), (2, [games]):
        print(f"actors: {actors}")
        with closing(open_workers(setup, WorkersConfig(actors=actors), options.address)) as workers:
            _, parts = play(workers, model, config, 16)  # The actors import torch.
            if len(parts) != actors:
                raise SystemExit("the cluster needs two CPUs")
            rates += [samples_per_second(workers, model, config, n, options.repeats) for n in sizes]
    print("two local processes, without Ray:")
    with closing(open_workers(setup, WorkersConfig(processes=2), None)) as workers:
        play(workers, model, config, 16)
        samples_per_second(workers, model, config, games, options.repeats)
    half, whole, shared = rates
    print(f"two against one: {shared / whole:.2f}x on the same games in all, ", end="")
    print(f"{shared / half:.2f}x on the same number each")


if __name__ == "__main__":
    main()
