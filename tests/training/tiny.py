"""A run that takes a fraction of a second an iteration, and ways to look at it."""

import sys

import torch

from pymcts import load_model
from pymcts.runs.metrics import read_metrics
from pymcts.training import train
from pymcts.training.folder import TrainingFolder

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
    return all(map(torch.equal, samples(first, iteration), samples(second, iteration)))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)
