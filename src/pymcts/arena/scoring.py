"""What a game is worth if it was cut off or resigned, and who has won the games of an opening.

Self-play values a game that was cut off by the same rule, in `Endings` (src/cpp/search/endings.h).
"""

from collections.abc import Sequence
from dataclasses import replace

from pymcts.arena.live import LiveGame
from pymcts.arena.match import GameRecord
from pymcts.games import Game
from pymcts.games.game import hides_information, is_duel

_ROUNDING = 1e-12  # Equal rewards, summed in another order, may differ by this share.


def forfeits_when_cut_off(game: Game) -> bool:
    """Whether every seat loses a game that is cut off, so that stalling never pays.

    A zero-sum game is drawn instead, and a game with step rewards keeps its total so far.
    """
    return not (game.zero_sum or game.step_rewards)


def final_returns(live: LiveGame) -> tuple[float, ...] | None:
    """None for a forfeit in a game without a value range, which ranks below every finished game."""
    game = live.line.game
    if live.resigned is not None:
        low, high = map(float, game.value_range or (-1, 1))
        return (low, high) if live.resigned == 0 else (high, low)
    if not (live.is_unfinished and forfeits_when_cut_off(game)):
        return live.line.returns
    if game.value_range is None:
        return None
    return (float(game.value_range[0]),) * game.num_players


def with_lowest_returns(game: Game, records: Sequence[GameRecord]) -> list[GameRecord]:
    """Without a value range, a forfeit is recorded with the lowest return of the finished games."""
    if not forfeits_when_cut_off(game) or game.value_range is not None:
        return list(records)
    lowest = min((min(each.returns) for each in records if not each.truncated), default=0.0)
    returns = (lowest,) * game.num_players
    return [replace(each, returns=returns) if each.truncated else each for each in records]


def score_opening(game: Game, opening: int, games: Sequence[LiveGame]) -> list[GameRecord]:
    """The records of an opening's games, in which each lineup is followed by its reverse.

    In a two-player zero-sum game the higher return wins. Elsewhere, and wherever cards are dealt,
    a seat is comparable only with itself. So a game and its reverse both go to the player who
    collected more over the two.
    """
    size, records = 1 if is_duel(game) and not hides_information(game) else 2, []
    for start in range(0, len(games), size):
        group = games[start : start + size]
        score = _first_players_score(game, group)
        records += [_record(live, opening, score) for live in group]
    return with_lowest_returns(game, records)


def _record(live: LiveGame, opening: int, score: float) -> GameRecord:
    return GameRecord(
        opening=opening,
        lineup=live.lineup,
        actions=live.line.actions,
        returns=final_returns(live) or live.line.returns,
        truncated=live.is_unfinished,
        score=score,
        resigned=live.resigned,
    )


def _first_players_score(game: Game, group: Sequence[LiveGame]) -> float:
    """1, 0.5 or 0. Whoever forfeited fewer seats wins, and otherwise whoever collected more."""
    # With step rewards, a game that was cut off is credited with the final rewards of its reverse,
    # if that has finished. Otherwise stalling would avoid a final cost.
    ended = [live.line.state for live in group if live.line.mover is None]
    credit = list(map(float, game.rewards(ended[0]))) if game.step_rewards and ended else None
    forfeits, gains = 0, []  # Both are the first player's, less the second's.
    for live in group:
        signs = [1 if player == 0 else -1 for player in live.lineup]
        if (returns := final_returns(live)) is None:
            forfeits += sum(signs)
            continue
        gains += [sign * value for sign, value in zip(signs, returns, strict=True)]
        if credit and live.is_unfinished:
            gains += [sign * value for sign, value in zip(signs, credit, strict=True)]
    if forfeits:
        return float(forfeits < 0)
    tie = _ROUNDING * max(map(abs, gains), default=0)
    return 0.5 if abs(sum(gains)) <= tie else float(sum(gains) > 0)
