"""Intervals, the sequential test and ratings, on simulated matches of known strength."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

from pymcts.arena import SPRT, GameRecord, Match, Tournament
from pymcts.arena.ratings import elo, evidence_against, expected_score, ratings


def match_of(pairs, players=("a", "b")):
    records = [
        GameRecord(
            opening=opening,
            lineup=(side, 1 - side),
            actions=(opening, side),
            returns=(0.0, 0.0),
            truncated=False,
            score=score,
        )
        for opening, pair in enumerate(pairs)
        for side, score in enumerate(pair)
    ]
    return Match(
        game="simulated",
        players=players,
        seed=0,
        opening_moves=0,
        max_moves=9,
        records=tuple(records),
    )


def simulate(rng, openings, lead, drawn=0.0, lopsided=0.0):
    """[openings, 2] scores whose true mean is `expected_score(lead)`.

    A `lopsided` opening goes to whoever has the better seat, which correlates its two games.
    """
    free = (expected_score(lead) - lopsided / 2) / (1 - lopsided)
    scores = rng.choice(
        [1, 0.5, 0], (openings, 2), p=[free - drawn / 2, drawn, 1 - free - drawn / 2]
    )
    scores[rng.random(openings) < lopsided] = 1, 0
    return scores.tolist()


def test_elo_follows_the_logistic_curve():
    assert elo(10 / 11) == pytest.approx(400)
    assert expected_score(-400) == pytest.approx(1 / 11)


def test_evidence_equals_the_binomial_likelihood_ratio():
    expected = 7 * math.log(0.7 / 0.4) + 3 * math.log(0.3 / 0.6)
    assert evidence_against(0.4, Counter({1: 7, 0: 3})) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("games", "lead", "drawn", "lopsided"),
    [(40, 0, 0, 0), (100, 150, 0.1, 0), (200, -50, 0.6, 0), (200, 40, 0, 0.6), (400, 400, 0, 0)],
)
def test_elo_intervals_cover_the_truth_95_times_in_100(games, lead, drawn, lopsided):
    rng = np.random.default_rng(games)
    matches = (match_of(simulate(rng, games // 2, lead, drawn, lopsided)) for _ in range(1200))
    coverage = np.mean([low <= lead <= high for low, high in (m.elo_interval for m in matches)])
    assert 0.925 <= coverage <= 0.975


def test_sweep_and_all_draws_keep_an_honest_interval():
    sweep, drawn = match_of([(1, 1)] * 10), match_of([(0.5, 0.5)] * 10)
    low, high = sweep.elo_interval
    assert 100 < low < sweep.elo < high == math.inf
    assert sweep.summary()["elo_interval"] == [low, None]
    assert drawn.elo == 0
    assert drawn.elo_interval == pytest.approx((-70, 70), abs=2)
    assert match_of([(0, 0)] * 10).elo_interval == pytest.approx((-math.inf, -low), abs=1e-3)


@pytest.mark.parametrize(("lead", "right"), [(0, "H0"), (100, "H1")])
def test_sprt_errs_about_as_often_as_it_promises(lead, right):
    rng, test = np.random.default_rng(0), SPRT(0, 100)
    verdicts = []
    for _ in range(600):
        pairs = simulate(rng, 400, lead, drawn=0.1)
        looks = (test.verdict(match_of(pairs[:count])) for count in range(16, 400, 16))
        verdicts.append(next(filter(None, looks)))
    assert 0.92 <= verdicts.count(right) / 600 < 1


@pytest.mark.parametrize(
    "settings", [{"elo1": 0}, {"elo0": 99}, {"elo1": math.nan}, {"alpha": 0}, {"beta": 0.9}]
)
def test_senseless_sprt_is_refused(settings):
    with pytest.raises(ValueError, match="must be above"):
        SPRT(**settings)


def test_rating_intervals_cover_the_truth():
    rng, truth = np.random.default_rng(0), np.array([150, 50, -50, -150])
    covered = []
    for _ in range(400):
        pairings = itertools.combinations(truth, 2)
        _, low, high = ratings(4, [np.mean(simulate(rng, 30, a - b), 1) for a, b in pairings]).T
        covered.extend((low <= truth) & (truth <= high))
    assert 0.91 <= np.mean(covered) <= 0.98


def tournament_of(*wins):
    """Three players; `wins` out of 20 openings for a over b, a over c, and b over c."""
    return Tournament(
        players=("a", "b", "c"),
        matches=tuple(match_of([(1, 1)] * n + [(0, 0)] * (20 - n)) for n in wins),
    )


def test_equilibrium_exposes_the_cycle_that_elo_hides():
    standings = tournament_of(18, 2, 18).standings
    assert [row.elo for row in standings] == pytest.approx([0, 0, 0], abs=1e-6)
    assert [row.equilibrium for row in standings] == pytest.approx([1 / 3] * 3, abs=0.01)
    uneven = {row.player: row.equilibrium for row in tournament_of(14, 2, 18).standings}
    assert uneven == pytest.approx({"a": 0.4, "b": 0.4, "c": 0.2}, abs=0.01)


def test_ladder_of_sweeps_has_finite_ratings_and_one_best_player():
    standings = tournament_of(0, 0, 0).standings
    assert [row.player for row in standings] == ["c", "b", "a"]
    assert [row.score for row in standings] == [1, 0.5, 0]
    assert standings[0].equilibrium > 0.999
    for row in standings:
        assert -5000 < row.elo_interval[0] < row.elo < row.elo_interval[1] < 5000
