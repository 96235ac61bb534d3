"""Games: the interface, the ways to bring one, and the checker."""

from pymcts.games.check import CheckReport, check_game
from pymcts.games.game import CHANCE, Game, Symmetry
from pymcts.games.plugin import get_include
from pymcts.games.registry import make_game

__all__ = ["CHANCE", "CheckReport", "Game", "Symmetry", "check_game", "get_include", "make_game"]
