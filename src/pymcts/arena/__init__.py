"""Players, matches and ratings.

players.py says who plays, and parser.py reads the strings that name them. live.py gets their moves
in many games at once. referee.py plays a
match, match.py holds its result, and sgf.py writes that for Go programs. scorebook.py keeps the
games however play ends. tournament.py plays a round robin, and solo.py a game for one. ratings.py
has the statistics. agent.py lends a player to the user's own loop.
"""

from pymcts.arena.agent import Agent
from pymcts.arena.files import load_matches, save_matches
from pymcts.arena.live import PlayerError
from pymcts.arena.match import GameRecord, Match
from pymcts.arena.parser import make_player
from pymcts.arena.players import Player
from pymcts.arena.referee import play_match
from pymcts.arena.scorebook import Interrupted
from pymcts.arena.sprt import SPRT
from pymcts.arena.tournament import Standing, Tournament, round_robin

__all__ = [
    "SPRT",
    "Agent",
    "GameRecord",
    "Interrupted",
    "Match",
    "Player",
    "PlayerError",
    "Standing",
    "Tournament",
    "load_matches",
    "make_player",
    "play_match",
    "round_robin",
    "save_matches",
]
