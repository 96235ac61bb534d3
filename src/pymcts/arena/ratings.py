"""Elo ratings and how sure they are, for one match and for a round robin.

The games of one opening are not independent, so the unit is an opening's mean score, in [0, 1].
For a match, nothing is assumed about the distribution of these scores: each possible mean is judged
by the likeliest distribution on [0, 1] that has it. Unlike a normal approximation, that stays sound
when every game was won, or every game drawn. A round robin is fitted by the Bradley-Terry model.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

_CHI_SQUARED_95 = 3.841459
_ELO_PER_LOGIT = 400 / math.log(10)
_RESAMPLES = 1000
_PRIOR = 0.25
"""Each pairing gets a won and a lost opening of this weight, so that ratings stay finite."""


def elo(score: float) -> float:
    if not 0 < score < 1:
        return math.copysign(math.inf, score - 0.5)
    return 400 * math.log10(score / (1 - score))


def expected_score(elo: float) -> float:
    return 1 / (1 + 10 ** (-elo / 400))


def evidence_against(mean: float, scores: Counter[float]) -> float:
    """The log-likelihood of `scores` under their own mean, less that under this true mean."""
    gaps = [(score - mean, count) for score, count in scores.items()]

    # The dual problem: the likeliest distribution weighs a score by 1 / (1 + tilt * gap).
    def rising(tilt: float) -> bool:
        return sum(count * gap / (1 + tilt * gap) for gap, count in gaps) > 0

    tilt = _bisect(rising, -1 / (1 - mean), 1 / mean)
    return sum(count * math.log1p(tilt * gap) for gap, count in gaps)


def score_interval(scores: Sequence[float]) -> tuple[float, float]:
    """The true means that a likelihood-ratio test at 95% does not reject."""
    counts, mean = Counter(scores), sum(scores) / len(scores)
    # Bartlett's correction, at its value for normal data, widens the interval of a short match.
    limit = _CHI_SQUARED_95 / 2 * (1 + 1.5 / len(scores))

    def plausible(candidate: float) -> bool:
        return evidence_against(candidate, counts) < limit

    low = _bisect(plausible, mean, 0) if mean > 0 else 0.0
    high = _bisect(plausible, mean, 1) if mean < 1 else 1.0
    return low, high


def _bisect(holds: Callable[[float], bool], start: float, end: float) -> float:
    """The point between `start` and `end` up to which `holds` is true."""
    for _ in range(30):
        middle = (start + end) / 2
        start, end = (middle, end) if holds(middle) else (start, middle)
    return (start + end) / 2


def ratings(players: int, scores: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """[players, 3]: each rating, with the ends of its 95% interval. Ratings average 0.

    `scores` holds the opening scores of each pairing, in the order of `combinations`. Intervals
    come from a Bayesian bootstrap of each pairing's openings.
    """
    rng = np.random.default_rng(0)
    shares = np.full((1 + _RESAMPLES, players, players), 0.5)  # The first is the data itself.
    for (first, second), each in zip(combinations(range(players), 2), scores, strict=True):
        values, counts = np.unique(each, return_counts=True)
        weights = np.append(counts, [_PRIOR, _PRIOR])
        resampled = np.vstack([weights / weights.sum(), rng.dirichlet(weights, _RESAMPLES)])
        share = np.clip(resampled @ np.append(values, [0, 1]), 1e-6, 1 - 1e-6)
        shares[:, first, second], shares[:, second, first] = share, 1 - share
    fitted = _fit(shares) * _ELO_PER_LOGIT
    return np.vstack([fitted[0], np.quantile(fitted[1:], [0.025, 0.975], axis=0)]).T


def _fit(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Newton's method, from shares of points [samples, players, players] to [samples, players]."""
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
