"""Bundled configurations: a default for each built-in game, and two published systems'."""

import os
import random
from itertools import chain
from pathlib import Path

import numpy as np

from pymcts._support.settings import Table, read_toml
from pymcts.arena import Playthrough
from pymcts.errors import FileError
from pymcts.games import BUILTIN, CHANCE, Game

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_OPENING = 12  # plies, in which most cells are still empty


def default_recipe(game: Game, name: str) -> Table:
    family = name.partition(":")[0]
    return read_toml(RECIPES[family if family in BUILTIN else _family_of(game)])


def is_default_recipe(source: str | os.PathLike[str] | None) -> bool:
    return source in (*BUILTIN, "placing", "duel", "other") and not Path(source).is_file()


def _family_of(game: Game) -> str:
    """Games declare neither chance nor the meaning of an action, so a few random ones are read."""
    if game.num_players != 2 or not game.zero_sum or game.value_range is None:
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


def read_source(source: str | os.PathLike[str], default: Table) -> tuple[Table, Table]:
    """The base settings and the user's. A file builds on `default`, and a recipe replaces it."""
    path = Path(source)
    if str(source) in RECIPES and not path.is_file():
        return {}, read_toml(RECIPES[str(source)])
    if not path.exists():
        raise FileError(f"{source} is neither a file nor a recipe ({', '.join(RECIPES)})")
    return default, read_toml(path)
