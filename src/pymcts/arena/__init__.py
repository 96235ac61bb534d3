"""Players, matches and ratings.

players.py says who plays, and playthrough.py holds one game under way. referee.py plays a match,
and match.py holds its result. tournament.py plays a round robin. ratings.py has the statistics.
"""

from pymcts.arena.match import SPRT, GameRecord, Match, load_matches, save_matches
from pymcts.arena.players import Player, make_player
from pymcts.arena.referee import Interrupted, play_match
from pymcts.arena.tournament import Standing, Tournament, round_robin

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.arena.players import default_player, game_for
from pymcts.arena.playthrough import Playthrough, draw_opening
from pymcts.arena.referee import MOST_MOVES, games_per_opening, is_forfeit

__all__ = [
    "SPRT",
    "GameRecord",
    "Interrupted",
    "Match",
    "Player",
    "Standing",
    "Tournament",
    "load_matches",
    "make_player",
    "play_match",
    "round_robin",
    "save_matches",
]
