"""Bundled configurations: a default for each kind of game, and two published systems'."""

import os
import random
from itertools import chain
from pathlib import Path

import numpy as np

from pymcts._support.settings import Table, merge, read_toml
from pymcts.arena.players import may_rescale
from pymcts.games import CHANCE, Game
from pymcts.games.environment import Environment
from pymcts.games.game import is_duel, value_size
from pymcts.games.native import BUILTIN
from pymcts.games.playthrough import Playthrough

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
PUBLISHED = "slap", "nagibator"
_OPENING = 12  # plies, in which most cells are still empty


def read_recipe(name: str) -> Table:
    """How it differs from the defaults. Its file may be `based_on` another recipe."""
    table = read_toml(RECIPES[name])
    return merge(read_recipe(table.pop("based_on")), table) if "based_on" in table else table


def recipe_for(game: Game, name: str) -> str:
    """AlphaZero's default for the game that is called `name`."""
    if is_general_environment(game):
        if not may_rescale(game, is_imagined=False):
            return "random_environment"
        return "environment" if value_size(game) == 1 else "shared_environment"
    family = name.partition(":")[0]
    return family if family in BUILTIN else _family_of(game)


def is_general_environment(game: Game) -> bool:
    """PettingZoo's board games are trained like any others."""
    return isinstance(game, Environment) and game.step_rewards


def _family_of(game: Game) -> str:
    """Games declare neither chance nor the meaning of an action, so a few random ones are read."""
    if not is_duel(game) or game.value_range is None:
        return "other"
    start = Playthrough.start(game)
    games = [list(start.at_random(random.Random(seed), 200)) for seed in range(3)]
    if any(line.mover == CHANCE for line in chain.from_iterable(games)):
        return "other"
    openings = chain.from_iterable(lines[1:_OPENING] for lines in games)
    return "placing" if {_has_placed(line) for line in openings} == {True} else "duel"


def _has_placed(line: Playthrough) -> bool:
    """Whether the cells that are open to a move look alike, and the one just played does not.

    The actions are taken to be the observation's cells in order, with perhaps a pass after them.
    """
    game, played = line.game, line.actions[-1]
    shape = game.observation_shape
    if len(shape) != 3 or game.num_actions - (area := shape[1] * shape[2]) not in (0, 1):
        return False
    cells = np.reshape(game.observe(line.state), (-1, area)).T
    looks = {cells[action].tobytes() for action in line.options() if action < area}
    return len(looks) <= 1 and (played == area or cells[played].tobytes() not in looks)


def names_recipe(source: str | os.PathLike[str] | None) -> bool:
    """A file builds on the game's recipe, but another recipe replaces it."""
    return source is not None and str(source) in RECIPES and not Path(source).is_file()
