"""Players, matches and ratings."""

from pymcts.arena.game_file import load_matches, save_matches
from pymcts.arena.match import GameRecord, Match
from pymcts.arena.players import Player, make_player
from pymcts.arena.referee import Interrupted, play_match
from pymcts.arena.sprt import SPRT
from pymcts.arena.tournament import Standing, Tournament, round_robin

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.arena.cut_off import is_forfeit
from pymcts.arena.openings import draw_opening
from pymcts.arena.players import default_player, game_for
from pymcts.arena.playthrough import Playthrough
from pymcts.arena.referee import MOST_MOVES
from pymcts.arena.seating import games_per_opening
from pymcts.arena.speed import Speed, Stopwatch, Use, best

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
