"""A run that takes a fraction of a second an iteration, and ways to look at it."""

import sys

import torch

from pymcts import PlayConfig, SearchConfig, Uniform, load_model
from pymcts.nn.devices import CPU
from pymcts.runs.metrics import read_metrics
from pymcts.training import train
from pymcts.training.algorithms import AlphaZero
from pymcts.training.config import OptimizerConfig, TrainConfig
from pymcts.training.folder import TrainingFolder
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.learner import Learner, fresh_samples
from pymcts.training.samples import PackedSamples, Targets
from pymcts.training.window import Window

TINY = {
    "threads": 1,
    "device": "cpu",
    "net.blocks": 0,
    "net.channels": 8,
    "net.hidden": 8,
    "search.simulations": 8,
    "self_play.games": 6,
    "data.warm_up": 8,
    "optimizer.batch_size": 16,
    "optimizer.steps": 3,
    "evaluation.games": 4,
    "evaluation.rating_share": 0,
}


def run(out, iterations=1, settings=None, game="tictactoe", **options):
    """Trains, and returns the rows of metrics.csv."""
    train(game, out, iterations=iterations, settings=TINY | (settings or {}), **options)
    return read_metrics(out / "metrics.csv") if (out / "metrics.csv").exists() else []


def arguments(out, iterations=1, settings=None, game="tictactoe"):
    words = ["train", str(game), "--out", str(out), "--iterations", str(iterations)]
    for key, value in (TINY | (settings or {})).items():
        words += ["--set", f"{key}={str(value).lower()}"]
    return words


def command(*given, **options):
    return [sys.executable, "-m", "pymcts", *arguments(*given, **options)]


def same_weights(first, second):
    ours, theirs = load_model(first).state_dict(), load_model(second).state_dict()
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def samples(out, iteration):
    return TrainingFolder(out).load_samples(iteration, "")[0].unpacked()


def same_samples(first, second, iteration):
    return are_equal(samples(first, iteration), samples(second, iteration))


def are_equal(ours, theirs):
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def played(game, games=8, simulations=30, play=PlayConfig(), **targets):
    """The packed samples of `self_play(game, Uniform(), ..., seed=0)`."""
    job = SelfPlayJob(range(games), 0, SearchConfig(simulations), play, None, Targets(**targets), 1)
    return job.run(Lane(game, 1, "cpu"), [Uniform()], lambda _: None).samples


def window_of(given, device=CPU):
    packed = given if isinstance(given, PackedSamples) else PackedSamples.of(given)
    window = Window(packed, device)
    window.add(packed, packed.size)
    return window


def learner_of(model, name="adamw", augmentation=None, device=CPU, passes="torch", loss=None):
    algorithm = AlphaZero(TrainConfig(game="g"), None if model.spec.net else model.net, loss)
    return Learner(model, algorithm, name, augmentation, device, passes)


def learn(learner, window, fresh=None, used=0, steps=1, **options):
    """`window` may also be samples. Returns the metrics."""
    window = window if isinstance(window, Window) else window_of(window)
    fresh, config = fresh or fresh_samples(window, window.size), OptimizerConfig(**options)
    return learner.learn(window, fresh, steps, config, used, lambda _: None)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)
