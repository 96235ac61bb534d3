"""From the scores of a match's openings to a strength, and how sure it is.

The games of one opening are not independent, so the unit is an opening's mean score, in [0, 1].
Nothing is assumed about their distribution: each possible mean is judged by the likeliest
distribution on [0, 1] that has it. Unlike a normal approximation, that stays sound when every
game was won, or every game drawn.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence

_CHI_SQUARED_95 = 3.841459


def elo(score: float) -> float:
    if not 0 < score < 1:
        return math.copysign(math.inf, score - 0.5)
    return 400 * math.log10(score / (1 - score))


def expected_score(elo: float) -> float:
    return 1 / (1 + 10 ** (-elo / 400))


def evidence_against(mean: float, scores: Counter[float]) -> float:
    """The log-likelihood that is lost by insisting that `scores` have this true mean."""
    gaps = [(score - mean, count) for score, count in scores.items()]

    # The dual problem: the likeliest distribution weighs a score by 1 / (1 + tilt * gap).
    def rising(tilt: float) -> bool:
        return sum(count * gap / (1 + tilt * gap) for gap, count in gaps) > 0

    tilt = _last(rising, -1 / (1 - mean), 1 / mean)
    return sum(count * math.log1p(tilt * gap) for gap, count in gaps)


def score_interval(scores: Sequence[float]) -> tuple[float, float]:
    """The true means that a likelihood-ratio test at 95% does not reject."""
    counts, mean = Counter(scores), sum(scores) / len(scores)
    # Bartlett's correction, at its value for normal data, since short matches need more room.
    limit = _CHI_SQUARED_95 / 2 * (1 + 1.5 / len(scores))

    def plausible(candidate: float) -> bool:
        return evidence_against(candidate, counts) < limit

    low = _last(plausible, mean, 0) if mean > 0 else 0.0
    high = _last(plausible, mean, 1) if mean < 1 else 1.0
    return low, high


def _last(holds: Callable[[float], bool], start: float, end: float) -> float:
    """Bisects for the point between `start` and `end` up to which `holds` is true."""
    for _ in range(30):
        middle = (start + end) / 2
        start, end = (middle, end) if holds(middle) else (start, middle)
    return (start + end) / 2
