"""Players, matches and ratings."""

from pymcts.arena.game_file import load_matches, save_matches
from pymcts.arena.match import GameRecord, Match
from pymcts.arena.players import Player, make_player
from pymcts.arena.referee import Interrupted, play_match
from pymcts.arena.sprt import SPRT
from pymcts.arena.tournament import Standing, Tournament, round_robin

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
