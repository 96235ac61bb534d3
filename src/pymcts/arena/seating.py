"""How two players share a game of any number of seats, and who then wins."""

from collections.abc import Sequence
from typing import TypeAlias

from pymcts.games.game import Game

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


def scores(game: Game, returns: Sequence[Sequence[float]]) -> list[float]:
    """1, 0.5 or 0 for the first player in each game of an opening, given each lineup's returns.

    In a two-player zero-sum game the higher return wins. Elsewhere a seat is comparable only with
    itself, so a game and its reverse both go to the player who collected more over the two.
    """
    margins = [
        sum(-value if player else value for player, value in zip(lineup, values, strict=True))
        for lineup, values in zip(lineups(game), returns, strict=True)
    ]
    if not (game.num_players == 2 and game.zero_sum):
        margins = [margin + margins[number ^ 1] for number, margin in enumerate(margins)]
    # Equal rewards, summed in another order, may differ in their last digits.
    tie = 1e-9 * max(abs(value) for values in returns for value in values)
    return [0.5 if abs(margin) <= tie else float(margin > 0) for margin in margins]
