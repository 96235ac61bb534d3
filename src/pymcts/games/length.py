"""How long a match lets a game go on, unless the user says."""

from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.games.environment import usual_max_moves
from pymcts.games.game import Game
from pymcts.games.go import is_go

_GO_PLIES_PER_POINT = 3


def default_max_moves(game: Game) -> int:
    """Enough for the longest game that the rules allow, where pymcts knows it."""
    longest = 0
    if is_go(game):
        longest = _GO_PLIES_PER_POINT * (game.num_actions - 1)
    elif isinstance(game, OpenSpielGame):
        longest = game._game.max_game_length()
    return max(longest, usual_max_moves(game))
