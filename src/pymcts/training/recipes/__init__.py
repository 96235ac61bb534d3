"""Bundled configurations: a default for each kind of game, and two published systems'.

None has forced playouts, playout caps or auxiliary heads: in a run of minutes, those cost more than
they give.
"""

import os
from pathlib import Path

import numpy as np

from pymcts._support.settings import Table, merge, read_toml
from pymcts.games import Game
from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.games.adapters.openspiel_hidden import TrickGame
from pymcts.games.environment import Environment, is_general_environment
from pymcts.games.game import defines_chance, has_observe, hides_information, is_duel
from pymcts.games.move_table import moves_pieces
from pymcts.games.native import BUILTIN, NativeGame
from pymcts.games.playthrough import Playthrough

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
PUBLISHED = "slap", "nagibator"
_VERIFIED_MOVES = 3  # One would not do: the first cell stays where it is in a transposed board.


def read_recipe(name: str) -> Table:
    """How it differs from the defaults. Its file may be `based_on` another recipe."""
    table = read_toml(RECIPES[name])
    return merge(read_recipe(table.pop("based_on")), table) if "based_on" in table else table


def recipe_for(game: Game, name: str) -> str:
    """AlphaZero's default for the game that is called `name`."""
    if is_general_environment(game):
        return "environment"
    if hides_information(game):
        return "cards" if isinstance(game, TrickGame) else "hidden"
    if (family := name.partition(":")[0]) in BUILTIN:
        return family
    if not is_duel(game) or game.value_range is None or _has_chance(game):
        return "other"
    # A library's game has no way to state a grid, so the shape of its observation stands for one.
    may_be_board = game.grid_spec or family == "openspiel" or isinstance(game, Environment)
    if may_be_board and _actions_are_cells(game):
        return "placing"
    return "moving" if has_observe(game) and moves_pieces(game) else "duel"


def _has_chance(game: Game) -> bool:
    if isinstance(game, Environment):
        return game.is_random
    if isinstance(game, NativeGame):
        return game.core.has_chance
    return game.has_chance if isinstance(game, OpenSpielGame) else defines_chance(game)


def _actions_are_cells(game: Game) -> bool:
    """Whether action n puts a stone on cell n of the observation, with perhaps a pass after them.

    The shapes declare that. The first legal moves verify it, since the planes may lie otherwise
    than the board: the open cells must look alike, and unlike the one that was just played.
    """
    shape = game.observation_shape
    if len(shape) != 3 or game.num_actions - (area := shape[1] * shape[2]) not in (0, 1):
        return False
    line = Playthrough.start(game)
    for _ in range(_VERIFIED_MOVES):
        line = line.after(played := min(line.options()))
        if line.mover is None:
            break
        cells = np.reshape(game.observe(line.state), (-1, area)).T
        looks = {cells[action].tobytes() for action in line.options() if action < area}
        if len(looks) > 1 or (played < area and cells[played].tobytes() in looks):
            return False
    return True


def names_recipe(source: str | os.PathLike[str] | None) -> bool:
    """A file builds on the game's recipe, but another recipe replaces it."""
    return source is not None and str(source) in RECIPES and not Path(source).is_file()
