"""One recorded game, whichever format it came in."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from pymcts.games.playthrough import Playthrough


class Record(NamedTuple):
    moves: Sequence[tuple[Playthrough, int]]
    """Each position with the action or the outcome that followed it, up to the game's end."""
    returns: Sequence[float]
    """Each seat's. After a resignation, they do not come from the rules."""


Readers: TypeAlias = Iterator[Callable[[], Record]]
"""A function for each game of a file. It raises ValueError if that game cannot be used."""

LONGEST_GAME = 2**22  # characters
FIRST_WINS, DRAW, SECOND_WINS = (1, -1), (0, 0), (-1, 1)
