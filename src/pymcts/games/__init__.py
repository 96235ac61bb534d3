"""Games: the protocol, the ways to bring one, and the checker.

game.py, grid.py     the protocol; environment.py adds to it, and answers.py reads what it returns
registry.py          makes a game, with native.py or one of adapters/; spec.py parses its name
pickling.py          copies such a game, here or into another process
checker.py           checks random games, through probe.py; hidden.py looks for hidden information
rules.py             records how a game behaves, to recognise it later
playthrough.py       a game under way, and random play; notation.py names its moves
length.py            how long a game may go on
generators.py        seeds the random generators that a user's code may draw from
go.py, go_setup.py   scores Go, and sets it up for GTP and SGF; gomoku.py chooses Gomoku's planes
"""

from pymcts.games.adapters.plugin import get_include
from pymcts.games.checker import CheckReport, check_game
from pymcts.games.game import CHANCE, Game, Symmetry
from pymcts.games.gomoku import as_seen_by
from pymcts.games.grid import GridSpec
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import make_game

__all__ = [
    "CHANCE",
    "CheckReport",
    "Game",
    "GridSpec",
    "Playthrough",
    "Symmetry",
    "as_seen_by",
    "check_game",
    "get_include",
    "make_game",
]
