"""Evaluators and work that several benchmarks share."""

import numpy as np

import pymcts


def trivial(game: pymcts.Game, batch_size: int):
    """A Python evaluator that costs only its call: equal priors, and a value of 0."""
    logits = np.zeros((batch_size, game.num_actions), np.float32)
    values = np.zeros(batch_size, np.float32)
    return lambda observations: (logits[: len(observations)], values[: len(observations)])


def plain(simulations: int = 400) -> pymcts.SearchConfig:
    """PUCT with none of the ways to save an evaluation."""
    return pymcts.SearchConfig(simulations, solver=False, cache_mb=0)


def simulations_of(episodes: list[pymcts.Episode]) -> int:
    return sum(episode.simulations for episode in episodes)


def evaluations_of(episodes: list[pymcts.Episode]) -> int:
    return sum(episode.evaluations for episode in episodes)
