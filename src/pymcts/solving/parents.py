"""Chooses which state of a `Problem` gets the next child.

Only the order of the scores counts, so neither their unit nor a huge penalty can mislead it. Each
is replaced by the log-odds of its rank, which is taken to be normal. Below the root, a child's mean
lies on a line through the parents' scores, plus an offset that each parent earns by its own
children. A choice draws the line and the root's distribution from what has been seen (Thompson
sampling), and takes the parent whose child is then expected to add most to the best score.
"""

import math
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The line starts as if this many children had scored the same as their parents.
_LINE_PRIOR = 0.5
# A parent's offset starts as if this many of its children had lain on the line.
_OFFSET_PRIOR = 3
# The first guess of a child's distance from the line, in deviations of the root's children.
_FIRST_SPREAD = 0.7


class _Forecast(NamedTuple):
    mean: float
    """Of a child's score, less the best so far."""
    deviation: float

    def expected_gain(self) -> float:
        z = self.mean / self.deviation
        density, share = (
            math.exp(-z * z / 2) / math.sqrt(math.tau),
            math.erfc(-z / math.sqrt(2)) / 2,
        )
        return self.deviation * (density + z * share)


def _log_odds_of_ranks(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Equal scores share their middle rank."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    below = (np.cumsum(counts) - counts / 2)[places]
    return np.log(below / (len(scores) - below))


class Parents:
    """State 0 is the root, and the others are numbered as they are added."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        # Every choice copies these into NumPy, which is slow from a list.
        self._parents, self._failures = array("q", [-1]), array("q", [0])
        self._scores = array("d", [math.nan])

    def add(self, parent: int, score: float) -> None:
        self._parents.append(parent)
        self._scores.append(score)
        self._failures.append(0)

    def add_failure(self, parent: int) -> None:
        self._failures[parent] += 1

    def choose(self, count: int, first_children: float) -> list[int]:
        """The root is tried for `first_children` before any other state gets one."""
        parents, scores, rng = np.array(self._parents), np.array(self._scores), self._rng
        fresh_count = (parents == 0).sum()
        if not fresh_count or fresh_count + self._failures[0] < first_children:
            return [0] * count
        scores[1:] = _log_odds_of_ranks(scores[1:])
        if not (unit := np.nanstd(scores)):  # Nothing says yet where to look.
            return [int(rng.integers(len(scores)) * rng.integers(2)) for _ in range(count)]
        scores = (scores - np.nanmax(scores)) / unit
        fresh, deep = scores[parents == 0], np.flatnonzero(parents > 0)
        fresh_variance = fresh.var() + 1e-3 / len(fresh)

        terms = np.stack([np.ones(len(deep)), scores[parents[deep]]], 1)
        changes = scores[deep] - scores[parents[deep]]
        covariance = np.linalg.inv(terms.T @ terms + _LINE_PRIOR * np.eye(2))
        line = covariance @ terms.T @ changes
        errors = changes - terms @ line
        variance = (errors @ errors + _FIRST_SPREAD**2 * fresh_variance) / (len(deep) + 1)
        children = np.bincount(parents[deep], minlength=len(scores))
        offsets = np.bincount(parents[deep], errors, len(scores)) / (children + _OFFSET_PRIOR)
        # A state whose children fail may be a dead end.
        offsets -= math.sqrt(variance) * np.array(self._failures) ** 2 / (1 + children)

        roots_success = len(fresh) / (len(fresh) + self._failures[0])

        chosen = []
        for level, slope in rng.multivariate_normal(
            line, variance * covariance, count, method="cholesky"
        ):
            means = level + (1 + slope) * scores + offsets
            best = 1 + int(means[1:].argmax())
            deeper = _Forecast(means[best], math.sqrt(variance))
            deviation = math.sqrt(
                fresh_variance * len(fresh) / rng.chisquare(max(len(fresh) - 1, 1))
            )
            wider = _Forecast(rng.normal(fresh.mean(), deviation / len(fresh) ** 0.5), deviation)
            chosen.append(
                0 if roots_success * wider.expected_gain() >= deeper.expected_gain() else best
            )
        return chosen
