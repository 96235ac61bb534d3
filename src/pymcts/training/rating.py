"""A run's strength over time, measured within a fixed share of that time.

From time to time the net plays the snapshot that was rated before it, and the gains of these
matches add up to its Elo. In a game for one, the rating is simply the net's mean return. How many
games are played depends on the clock, so nothing that is trained may depend on a rating.
"""

import math
import statistics
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from pymcts.arena import Player
from pymcts.arena.match import opening_scores
from pymcts.arena.ratings import elo, score_interval
from pymcts.arena.referee import games_per_opening
from pymcts.arena.solo import play_alone, return_interval
from pymcts.games.playthrough import default_opening_moves
from pymcts.nn.model import Model
from pymcts.runs.metrics import Row
from pymcts.runs.run import Budget
from pymcts.search.interrupts import cancelled_by
from pymcts.search.results import CUT_OFF_WARNING
from pymcts.training.config import TrainConfig
from pymcts.training.evaluation import Progress, match_max_moves, match_search
from pymcts.training.lanes.jobs import Advance, Lane, MatchJob

SIMULATIONS = 8  # Many short searches tell two nets apart better than a few long ones.
GROWTH = 1.5  # The run's age grows by this factor between snapshots, so that gains exceed noise.

# A trial is one opening played from every seat, or one game for one.
_TRIALS_WANTED = 16  # A snapshot waits until this many are affordable, unless it is the last.
_LEAST_TRIALS = 4
_MOST_TRIALS = 1000
_LEAST_SECONDS = 0.25  # A shorter rating would spend its time on setting the searches up.


class Estimate(NamedTuple):
    """A figure, and how far its 95% interval reaches below and above it."""

    value: float
    below: float = 0
    above: float = 0

    @classmethod
    def between(cls, value: float, low: float, high: float) -> "Estimate":
        return cls(float(value), float(value - low), float(high - value))

    def plus(self, other: "Estimate") -> "Estimate":
        """The two are independent, so their errors add in quadrature."""
        below, above = math.hypot(self.below, other.below), math.hypot(self.above, other.above)
        return Estimate(self.value + other.value, below, above)

    def minus(self, other: "Estimate") -> "Estimate":
        return self.plus(Estimate(-other.value, other.above, other.below))

    def columns(self, name: str) -> Row:
        low, high = self.value - self.below, self.value + self.above
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}


@dataclass(frozen=True)
class Snapshot:
    """A net that later ones are compared with."""

    model: Model
    iteration: int
    seconds: float
    rating: Estimate | None = None
    """None for the net that the curve starts from."""

    def info(self) -> dict[str, Any]:
        """All but the model, for a checkpoint."""
        return {"iteration": self.iteration, "seconds": self.seconds, "rating": self.rating}

    @classmethod
    def restore(cls, model: Model, info: dict[str, Any]) -> "Snapshot":
        rating = info["rating"] and Estimate(*info["rating"])
        return cls(model, info["iteration"], info["seconds"], rating)


class Rater:
    """Plays on the caller's thread, so that its games never queue behind self-play."""

    def __init__(self, lane: Lane, config: TrainConfig, snapshots: list[Snapshot]) -> None:
        self.snapshots = snapshots
        """The newest two, oldest first. The list is changed in place."""
        # An export to ONNX would take longer than the games.
        self._lane = replace(lane, runtime="torch" if lane.runtime == "torch" else None)
        self._share = config.evaluation.rating_share
        self._max_moves = match_max_moves(lane.game, config)
        self._search = match_search(config)
        if config.evaluation.simulations is None:
            simulations = min(config.search.simulations or SIMULATIONS, SIMULATIONS)
            self._search = replace(self._search, simulations=simulations, seconds=None)
        self._is_solo = lane.game.num_players == 1
        self._games_per_trial = 1 if self._is_solo else games_per_opening(lane.game)
        self._spent = 0.0
        self._trial_seconds: float | None = None

    def seconds_wanted(self, budget: Budget) -> float:
        """The longest that a rating would take if it began now."""
        return min(self._allowance(budget), 2 * _MOST_TRIALS * (self._trial_seconds or math.inf))

    def rate(
        self,
        model: Model,
        self_play: Row,
        budget: Budget,
        is_last: bool,
        iteration: int,
        seed: int,
        progress: Progress,
    ) -> Row:
        """The metrics of a rating, if one is due and there is time for it."""
        if self._trial_seconds is None:
            if "games_per_second" not in self_play:  # Records say nothing of the search's pace.
                return {}
            self._trial_seconds = self._guess_trial_seconds(self_play)
        allowance, seconds = self._allowance(budget), budget.seconds
        has_grown = seconds >= GROWTH * self.snapshots[-1].seconds
        # The end of the run is kept free of snapshots, which saves time for the last rating.
        is_due = has_grown and GROWTH * budget.used(iteration) <= 1
        is_affordable = allowance >= 2 * _TRIALS_WANTED * self._trial_seconds
        if allowance < _LEAST_SECONDS or not (is_last or (is_due and is_affordable)):
            return {}

        began = time.monotonic()
        # After a short restart, the newest snapshot is too near for a gain to show.
        earlier = self.snapshots[-1 if has_grown else 0]
        advance, row = progress("rating", 1), Row()
        # In a game for one the first net is rated too, to tell whether the run has learned.
        if self._is_solo and earlier.rating is None:
            play = partial(self._play, earlier.model, earlier.model, seed)
            results = self._play_until(began + 0.4 * allowance, play, advance)
            if len(results) >= _LEAST_TRIALS:
                earlier = replace(earlier, rating=self._estimate(results, earlier)[0])
                self.snapshots[-1 if has_grown else 0] = earlier
                row["start_return"] = statistics.mean(results)
        play = partial(self._play, model, earlier.model, seed)
        results = self._play_until(began + 0.9 * allowance, play, advance)
        if len(results) >= _LEAST_TRIALS:
            rating, figures = self._estimate(results, earlier)
            row |= figures
            if has_grown:
                self.snapshots[:] = [earlier, Snapshot(model, iteration, seconds, rating)]
        taken = time.monotonic() - began
        self._spent += taken
        return row | {"rating_seconds": taken}

    def _allowance(self, budget: Budget) -> float:
        return max(self._share * budget.seconds_now - self._spent, 0)

    def _guess_trial_seconds(self, self_play: Row) -> float:
        simulations = self_play["game_length"] * (1 + (self._search.simulations or 0))
        rate = max(self_play["simulations_per_second"], self_play["games_per_second"])
        return self._games_per_trial * simulations / rate

    def _play_until(
        self, deadline: float, play: Callable[[range], list[float]], advance: Advance
    ) -> list[float]:
        """The result of each trial.

        A small round finds the pace, and each later one aims at half of the time that is left. One
        that meets the deadline is dropped whole, since its short games are no fair sample.
        """
        assert self._trial_seconds is not None
        results: list[float] = []
        played = 0
        total = deadline - time.monotonic()
        with _time_limit(total), warnings.catch_warnings():
            warnings.filterwarnings("ignore", CUT_OFF_WARNING)  # Self-play says so already.
            while (began := time.monotonic()) < deadline:
                fitting = int((deadline - began) / self._trial_seconds)
                count = fitting // 2 if played else max(fitting // 8, _LEAST_TRIALS)
                if (count := min(count, _MOST_TRIALS - played)) < _LEAST_TRIALS:
                    break
                try:
                    results += play(range(played, played + count))
                finally:
                    self._trial_seconds = (time.monotonic() - began) / count
                played += count
                advance(count * self._trial_seconds / total)
        return results

    def _play(self, model: Model, earlier: Model, seed: int, trials: range) -> list[float]:
        lane, search, max_moves = self._lane, self._search, self._max_moves
        if self._is_solo:
            player = Player("net", lane.evaluator(model, search), search)
            return play_alone(lane.game, player, trials, max_moves, seed, lane.threads).returns
        job = MatchJob(trials, seed, (search, search), self._opening_moves, max_moves)
        return opening_scores(job.run(lane, [model, earlier], lambda _: None).records)

    @cached_property
    def _opening_moves(self) -> int:
        """Never `evaluation.opening_moves`: with none, every trial would be the same."""
        return default_opening_moves(self._lane.game, self._max_moves)

    def _estimate(self, results: list[float], earlier: Snapshot) -> tuple[Estimate, Row]:
        """The rating that the results give, and its metrics."""
        before, gain = earlier.rating, None
        if self._is_solo:
            interval = return_interval(self._lane.game, results)
            rating = Estimate.between(statistics.mean(results), *interval)
            gain = before and rating.minus(before)
        else:
            scores = [*results, 0, 1]  # A lost opening and a won one keep a clean sweep finite.
            gain = Estimate.between(*map(elo, (statistics.mean(scores), *score_interval(scores))))
            rating = before.plus(gain) if before else gain
        row = rating.columns("mean_return" if self._is_solo else "elo")
        row["rating_games"] = len(results) * self._games_per_trial
        if gain:
            row |= gain.columns("gain") | {"gain_since": earlier.iteration}
        return rating, row


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Leaves the block quietly if a search is still under way in it after that time."""
    overdue = threading.Event()
    timer = threading.Timer(seconds, overdue.set)
    timer.daemon = True
    timer.start()
    try:
        with cancelled_by(overdue), suppress(CancelledError):
            yield
    finally:
        timer.cancel()
