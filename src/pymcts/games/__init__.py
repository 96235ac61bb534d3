"""Games: the interface, the ways to bring one, and the checker."""

from pymcts.games.check import CheckReport, check_game
from pymcts.games.game import CHANCE, Game, Symmetry
from pymcts.games.plugin import get_include
from pymcts.games.registry import make_game

# isort: split
# The inside interface: for the other packages of pymcts, and not public.
from pymcts.games.answers import read_actions, read_outcomes, read_rewards
from pymcts.games.bridge import core_game, core_root, user_state
from pymcts.games.game import State, symmetry_group, value_size
from pymcts.games.layouts import as_seen_by
from pymcts.games.native import BUILTIN, NativeGame, legal_action
from pymcts.games.openspiel import OpenSpielGame, refuse_unsearchable
from pymcts.games.openspiel_loader import load_openspiel
from pymcts.games.registry import builtin_game, describe_game
from pymcts.games.rules import Rules

__all__ = ["CHANCE", "CheckReport", "Game", "Symmetry", "check_game", "get_include", "make_game"]
