"""How long a game may go on, unless the user says."""

from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.games.environment import Environment
from pymcts.games.game import Game
from pymcts.games.go import is_go

MOST_MOVES = 100_000  # the highest limit that a match accepts, and the highest default
_USUAL_MOVES = 1000
_GO_PLIES_PER_POINT = 3


def move_limit(game: Game, max_moves: int | None = None) -> int:
    """By default, enough for the longest game that the rules allow, where pymcts knows it."""
    if max_moves is not None:
        return max_moves
    longest = 0
    if is_go(game):
        longest = _GO_PLIES_PER_POINT * (game.num_actions - 1)
    elif isinstance(game, OpenSpielGame):
        longest = game._game.max_move_number()  # which counts chance too
    elif isinstance(game, Environment):
        longest = game.time_limit or 0
    return min(max(longest, _USUAL_MOVES), MOST_MOVES)
