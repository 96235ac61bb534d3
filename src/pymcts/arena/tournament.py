"""Everyone against everyone, on the same openings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import regret
from pymcts._support.arguments import whole
from pymcts.arena.match import Match, opening_scores
from pymcts.arena.parser import as_player
from pymcts.arena.players import Player
from pymcts.arena.ratings import ratings
from pymcts.arena.referee import play_match
from pymcts.arena.scorebook import Scorebook
from pymcts.games import Game


@dataclass(frozen=True, kw_only=True)
class Standing:
    player: str
    score: float
    elo: float
    """Against the average of the field."""
    elo_interval: tuple[float, float]
    equilibrium: float
    """The player's share in the mixture of players that no player beats. If several players have
    a share, they are tied or beat each other in a cycle, which ratings cannot show."""


@dataclass(frozen=True, kw_only=True)
class Tournament:
    players: tuple[str, ...]
    matches: tuple[Match, ...]
    """In the order of `itertools.combinations(players, 2)`."""

    @property
    def scores(self) -> NDArray[np.float64]:
        """[players, players]: the row's share of the points against the column."""
        scores = np.full((len(self.players),) * 2, 0.5)
        for (a, b), match in zip(combinations(range(len(scores)), 2), self.matches, strict=True):
            scores[a, b], scores[b, a] = match.score, 1 - match.score
        return scores

    @cached_property
    def standings(self) -> tuple[Standing, ...]:
        """The highest rating first."""
        scores, count = self.scores, len(self.players)
        rated = ratings(count, [opening_scores(match.records) for match in self.matches]).tolist()
        mixtures = regret.solve(regret.NormalGame(scores - 0.5), iterations=3000).strategies
        shares = np.mean(mixtures, axis=0).tolist()  # The game is symmetric: both are optimal.
        means = ((scores.sum(axis=1) - 0.5) / (count - 1)).tolist()
        rows = [
            Standing(player=name, score=mean, elo=elo, elo_interval=(low, high), equilibrium=share)
            for name, mean, (elo, low, high), share in zip(
                self.players, means, rated, shares, strict=True
            )
        ]
        return tuple(sorted(rows, key=lambda row: -row.elo))

    def summary(self) -> dict[str, Any]:
        """All but the games themselves, ready for JSON."""
        return {
            "game": self.matches[0].game,
            "players": self.players,
            "standings": [asdict(row) for row in self.standings],
            "scores": self.scores.tolist(),
            "matches": [match.summary() for match in self.matches],
        }


def round_robin(game: Game, players: Sequence[Player | str], **options: Any) -> Tournament:
    """A match for each pair. `options` are those of `play_match`, so `games` counts per pair."""
    if isinstance(players, str):
        raise TypeError(f"players must be a list, not {players!r}")
    whole("the number of players", len(players), 2, 64)
    if options.get("sprt") is not None:
        raise ValueError("SPRT stops a match between two players, not a round robin")
    entrants = _with_unique_names([as_player(player, game) for player in players])
    with Scorebook.of(game, options.pop("save", None)) as book:
        matches = [
            play_match(game, *pair, save=book, **options) for pair in combinations(entrants, 2)
        ]
    return Tournament(players=tuple(player.name for player in entrants), matches=tuple(matches))


def _with_unique_names(players: list[Player]) -> list[Player]:
    names = [player.name for player in players]
    return [
        replace(player, name=f"{player.name} #{number}") if names.count(player.name) > 1 else player
        for number, player in enumerate(players, 1)
    ]
