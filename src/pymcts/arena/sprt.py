"""The test that ends a match as soon as its result is clear."""

import math
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from pymcts._support.arguments import real
from pymcts.arena.match import Match, opening_scores
from pymcts.arena.ratings import evidence_against, expected_score


@dataclass(frozen=True)
class SPRT:
    """A sequential probability ratio test: is the first player `elo0` stronger, or `elo1`?"""

    elo0: float = 0
    elo1: float = 35
    _: KW_ONLY
    alpha: float = 0.05
    """The accepted risk of answering H1 when `elo0` is true."""
    beta: float = 0.05
    """The accepted risk of answering H0 when `elo1` is true."""

    def __post_init__(self) -> None:
        real("elo0", self.elo0, -2000, 2000)
        real("elo1", self.elo1, self.elo0, 2000, exclusive=True)
        real("alpha", self.alpha, high=0.49, exclusive=True)
        real("beta", self.beta, high=0.49, exclusive=True)

    @property
    def bounds(self) -> tuple[float, float]:
        return math.log(self.beta / (1 - self.alpha)), math.log((1 - self.beta) / self.alpha)

    def log_likelihood_ratio(self, match: Match) -> float:
        return _ratio(self, Counter(opening_scores(match.records)))

    def verdict(self, match: Match) -> Literal["H0", "H1"] | None:
        """H1 for `elo1` or more, H0 for `elo0` or less, and None while more games are needed."""
        return sprt_verdict(self, Counter(opening_scores(match.records)))


def sprt_verdict(test: SPRT, scores: Counter[float]) -> Literal["H0", "H1"] | None:
    """From how many openings ended with each score, which a match can count as it goes."""
    ratio, (low, high) = _ratio(test, scores), test.bounds
    return "H1" if ratio >= high else "H0" if ratio <= low else None


def _ratio(test: SPRT, scores: Counter[float]) -> float:
    h0, h1 = (evidence_against(expected_score(lead), scores) for lead in (test.elo0, test.elo1))
    return h0 - h1
