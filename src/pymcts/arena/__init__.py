"""Players, matches and ratings.

players.py     who plays
parser.py      the strings that name players; pure.py has the rule of `pure:N`
models.py      finds and loads a player's model
live.py        gets the players' moves in many games at once
scoring.py     what a game is worth, and who has won it
referee.py     plays a match
tournament.py  plays a round robin
solo.py        plays a game for one
match.py       a match's games and result
ratings.py     Elo and its intervals
sprt.py        the test that ends a match early
scorebook.py   keeps the finished games, however play ends
files.py       writes and reads them
agent.py       a player in the user's own loop
"""

from pymcts.arena.agent import Agent
from pymcts.arena.files import load_matches, save_matches
from pymcts.arena.live import PlayerError
from pymcts.arena.match import GameRecord, Match
from pymcts.arena.parser import default_player, make_player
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
    "default_player",
    "load_matches",
    "make_player",
    "play_match",
    "round_robin",
    "save_matches",
]
