"""Games: the protocol, the ways to bring one, and the checker.

game.py and grid.py are the protocol, and answers.py reads what a game returns. spec.py parses a
game's name, and registry.py makes the game, with native.py or one of adapters/. checker.py plays
random games through probe.py, and hidden.py looks for hidden information. rules.py records how a
game behaves, to recognise it later. playthrough.py holds one game under way, and notation.py names
its moves. go.py scores Go, and go_setup.py sets it up for GTP and SGF. length.py knows how long a
game can last.
"""

from pymcts.games.adapters.plugin import get_include
from pymcts.games.checker import CheckReport, check_game
from pymcts.games.game import CHANCE, Game, Symmetry
from pymcts.games.grid import GridSpec
from pymcts.games.registry import make_game

__all__ = [
    "CHANCE",
    "CheckReport",
    "Game",
    "GridSpec",
    "Symmetry",
    "check_game",
    "get_include",
    "make_game",
]
