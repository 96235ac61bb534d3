"""The games of a match, and what they show."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from statistics import fmean, mean
from typing import Any, TypeAlias

from pymcts.arena.ratings import elo, score_interval

Lineup: TypeAlias = tuple[int, ...]
"""For each seat, 0 if the match's first player sits there, and 1 if its second."""


@dataclass(frozen=True, kw_only=True)
class GameRecord:
    opening: int
    """The number of its opening, which is played once with each lineup."""
    lineup: Lineup
    actions: tuple[int, ...]
    """From the initial state, with the opening and chance's outcomes, so that the game replays."""
    returns: tuple[float, ...]
    """For each seat. For a game that was cut off, the returns that stand in for a result."""
    truncated: bool
    score: float
    """1, 0.5 or 0, for the match's first player."""
    resigned: int | None = None
    """The seat that gave up, which only an outside program does."""

    def __post_init__(self) -> None:
        if self.resigned not in (None, *range(len(self.lineup))):
            raise ValueError(f"resigned must be a seat, not {self.resigned}")
        if len(self.lineup) != len(self.returns) or not {0, 1}.issuperset(self.lineup):
            raise ValueError("a lineup must hold 0 or 1 for each seat")
        if not all(map(math.isfinite, self.returns)):
            raise ValueError(f"returns must be finite, not {self.returns}")
        if self.score not in (0, 0.5, 1):
            raise ValueError(f"a score must be 1, 0.5 or 0, not {self.score}")


@dataclass(frozen=True, kw_only=True)
class Match:
    """Wins, scores and Elo are from the first player's side. Intervals are at 95%."""

    game: str
    players: tuple[str, str]
    seed: int
    opening_moves: int
    max_moves: int
    records: tuple[GameRecord, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if {player for game in self.records for player in game.lineup} != {0, 1}:
            raise ValueError("a match needs at least one game of each player")

    @staticmethod
    def merge(parts: Iterable["Match"]) -> "Match":
        """Joins ranges of openings that were played apart. A game that comes twice counts once."""
        parts = list(parts)
        if not parts:
            raise ValueError("there are no parts to merge")
        for name in (each.name for each in fields(Match) if each.name != "records"):
            if len(values := {getattr(part, name) for part in parts}) > 1:
                raise ValueError(f"the parts differ in {name}: {sorted(values)}")
        games = {(game.opening, game.lineup): game for part in parts for game in part.records}
        return replace(parts[0], records=tuple(sorted(games.values(), key=lambda g: g.opening)))

    @property
    def games(self) -> int:
        return len(self.records)

    @property
    def wins(self) -> int:
        return sum(game.score == 1 for game in self.records)

    @property
    def draws(self) -> int:
        return self.games - self.wins - self.losses

    @property
    def losses(self) -> int:
        return sum(game.score == 0 for game in self.records)

    @property
    def distinct_games(self) -> int:
        return len({game.actions for game in self.records})

    @property
    def truncated(self) -> int:
        return sum(game.truncated for game in self.records)

    @property
    def mean_returns(self) -> tuple[float, float]:
        """Of each player, over the seats that it took."""
        returns: tuple[list[float], list[float]] = [], []
        for game in self.records:
            for player, value in zip(game.lineup, game.returns, strict=True):
                returns[player].append(value)
        return mean(returns[0]), mean(returns[1])  # fmean's sum can overflow

    @property
    def score(self) -> float:
        """The share of points, a draw counting half."""
        return fmean(game.score for game in self.records)

    @property
    def score_interval(self) -> tuple[float, float]:
        return score_interval(opening_scores(self.records))

    @property
    def elo(self) -> float:
        """Always finite: a clean sweep counts as if one game had been drawn."""
        margin = 0.5 / self.games
        return elo(min(max(self.score, margin), 1 - margin))

    @property
    def elo_interval(self) -> tuple[float, float]:
        """One end is infinite after a clean sweep."""
        low, high = self.score_interval
        return elo(low), elo(high)

    def summary(self) -> dict[str, Any]:
        """All but the games themselves, ready for JSON: an infinite end is None."""
        names = ["game", "players", "seed", "opening_moves", "games", "wins", "draws", "losses"]
        names += ["distinct_games", "truncated", "mean_returns", "score", "score_interval", "elo"]
        ends = [end if math.isfinite(end) else None for end in self.elo_interval]
        return {name: getattr(self, name) for name in names} | {"elo_interval": ends}

    def __str__(self) -> str:
        low, high = self.elo_interval
        return (
            f"{self.players[0]} against {self.players[1]}: "
            f"+{self.wins} ={self.draws} -{self.losses}, {self.score:.1%}, "
            f"Elo {self.elo:+z.0f} ({low:+z.0f} to {high:+z.0f})"
        )


def opening_scores(records: Iterable[GameRecord]) -> list[float]:
    """The mean score of each opening. Openings are independent, unlike the games within one."""
    scores = defaultdict(list)
    for game in records:
        scores[game.opening].append(game.score)
    return [fmean(each) for each in scores.values()]
