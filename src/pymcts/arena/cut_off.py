"""What a game is worth when it is cut off. To stall must never pay, wherever the rewards' zero is.

In a zero-sum game it is a draw, and with step rewards the total so far counts. In any other game
each seat gets the low end of the value range or, without a range, ranks below every finished game.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from pymcts.arena.match import GameRecord, Match
from pymcts.arena.playthrough import Playthrough
from pymcts.games import Game


def is_forfeit(game: Game) -> bool:
    """Whether every seat loses a game that is cut off."""
    return not (game.zero_sum or game.step_rewards)


def final_returns(line: Playthrough) -> tuple[float, ...] | None:
    """Of a game that goes no further. None if it ranks below every finished game."""
    game = line.game
    if line.mover is None or not is_forfeit(game):
        return line.returns
    return None if game.value_range is None else (float(game.value_range[0]),) * game.num_players


def with_stand_ins(game: Game, records: Sequence[GameRecord]) -> list[GameRecord]:
    """Gives the games that rank last the lowest return of a finished game, if there is one."""
    if not is_forfeit(game) or game.value_range is not None:
        return list(records)
    lowest = min((min(each.returns) for each in records if not each.truncated), default=0.0)
    returns = (lowest,) * game.num_players
    return [replace(each, returns=returns) if each.truncated else each for each in records]


def warn_if_many(match: Match) -> None:
    if 10 * match.truncated >= match.games:
        warnings.warn(
            "a tenth or more of the match's games were cut off before their end, so its result "
            "may mislead; raise max_moves",
            RuntimeWarning,
            stacklevel=3,
        )
