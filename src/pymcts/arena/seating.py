"""How two players share a game of any number of seats, and who then wins."""

from collections.abc import Sequence
from typing import TypeAlias

from pymcts.games import Game

_ROUNDING = 1e-12

Lineup: TypeAlias = tuple[int, ...]
"""For each seat, 0 if the match's first player sits there, and 1 if its second."""


def lineups(game: Game) -> list[Lineup]:
    """One player alone in a seat, against copies of the other; each followed by its reverse."""
    seats = range(game.num_players)
    return [
        tuple(int(seat != alone) ^ reverse for seat in seats)
        for alone in (seats if game.num_players > 2 else [0])
        for reverse in (0, 1)
    ]


def games_per_opening(game: Game) -> int:
    return len(lineups(game))


def scores(game: Game, returns: Sequence[Sequence[float] | None]) -> list[float]:
    """1, 0.5 or 0 for the first player in each game of an opening, given each lineup's returns.

    In a two-player zero-sum game the higher return wins. Elsewhere a seat is comparable only with
    itself, so a game and its reverse both go to the player who collected more over the two.
    None stands for a return below any other, in every seat.
    """
    games = list(zip(lineups(game), returns, strict=True))
    together = 1 if game.num_players == 2 and game.zero_sum else 2
    groups = (games[start : start + together] for start in range(0, len(games), together))
    return [score for group in groups for score in [_score(group)] * together]


def _score(games: Sequence[tuple[Lineup, Sequence[float] | None]]) -> float:
    """Whoever forfeited fewer seats wins, and otherwise whoever collected more."""
    forfeits, gains = 0, []
    for lineup, values in games:
        signs = [-1 if player else 1 for player in lineup]
        if values is None:
            forfeits += sum(signs)
        else:
            gains += [sign * value for sign, value in zip(signs, values, strict=True)]
    if forfeits:
        return float(forfeits < 0)
    # Equal rewards, summed in another order, may differ in their last digits.
    tie = _ROUNDING * max(map(abs, gains), default=0)
    return 0.5 if abs(sum(gains)) <= tie else float(sum(gains) > 0)
