"""One Elo rating for each player of a round robin (the Bradley-Terry model)."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

_ELO_PER_LOGIT = 400 / math.log(10)
_DRAWS = 1000
_PRIOR = 0.25
"""Each pairing gets this much of a won opening and of a lost one, so that ratings stay finite."""


def ratings(players: int, scores: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """[players, 3]: each rating, with the ends of its 95% interval. Ratings average 0.

    `scores` holds the opening scores of each pairing, in the order of `combinations`. Intervals
    come from a Bayesian bootstrap of each pairing's openings.
    """
    rng = np.random.default_rng(0)
    shares = np.full((1 + _DRAWS, players, players), 0.5)  # Draw 0 is the data as it stands.
    for (first, second), each in zip(combinations(range(players), 2), scores, strict=True):
        values, counts = np.unique(each, return_counts=True)
        weights = np.append(counts, [_PRIOR, _PRIOR])
        draws = np.vstack([weights / weights.sum(), rng.dirichlet(weights, _DRAWS)])
        share = np.clip(draws @ np.append(values, [0, 1]), 1e-6, 1 - 1e-6)
        shares[:, first, second], shares[:, second, first] = share, 1 - share
    fitted = _fit(shares) * _ELO_PER_LOGIT
    return np.vstack([fitted[0], np.quantile(fitted[1:], [0.025, 0.975], axis=0)]).T


def _fit(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Newton's method, from [draws, players, players] shares of points to [draws, players]."""
    logits = np.zeros(shares.shape[:2])
    for _ in range(100):
        expected = 1 / (1 + np.exp(logits[:, None, :] - logits[:, :, None]))
        slopes = expected * (1 - expected)
        curvature = np.eye(shares.shape[1]) * slopes.sum(2, keepdims=True) - slopes
        # Only differences matter; adding 1 everywhere pins the mean at 0.
        step = np.linalg.solve(curvature + 1, (shares - expected).sum(2, keepdims=True))[..., 0]
        logits += step / np.maximum(1, np.abs(step).max(1, keepdims=True))
        if np.abs(step).max() < 1e-7:
            break
    return logits
