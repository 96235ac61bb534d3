"""One recorded game, whichever format it came in."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from pymcts.games.playthrough import Playthrough


class Record(NamedTuple):
    moves: Sequence[tuple[Playthrough, int]]
    """Each position with the action or the outcome that followed it, up to the game's end."""
    returns: Sequence[float]
    """Each seat's. After a resignation, they do not come from the rules."""
    evaluations: Mapping[int, float] = MappingProxyType({})
    """By index into `moves`: what an engine expected the first seat to get from that position."""
    mistakes: Collection[int] = ()
    """The indices of the moves that are marked as such."""


Readers: TypeAlias = Iterator[Callable[[], Record]]
"""A function for each game of a file. It raises ValueError if that game cannot be used."""

LONGEST_GAME = 2**22  # characters
FIRST_WINS, DRAW, SECOND_WINS = (1, -1), (0, 0), (-1, 1)
