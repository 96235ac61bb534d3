"""Bundled configurations: a default for each built-in game, and two published systems'."""

import os
import random
from itertools import chain
from pathlib import Path

from pymcts._support.settings import Table, read_toml
from pymcts.arena import Playthrough
from pymcts.errors import FileError
from pymcts.games import BUILTIN, CHANCE, Game

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def default_recipe(game: Game, name: str) -> Table:
    family = name.partition(":")[0]
    if family not in BUILTIN:
        family = "duel" if _is_duel(game) else "other"
    return read_toml(RECIPES[family])


def is_default_recipe(source: str | os.PathLike[str] | None) -> bool:
    return source in (*BUILTIN, "duel", "other") and not Path(source).is_file()


def _is_duel(game: Game) -> bool:
    """Games do not declare chance, so a few seeded random ones look for it."""
    if game.num_players != 2 or not game.zero_sum or game.value_range is None:
        return False
    games = (Playthrough.start(game).at_random(random.Random(seed), 200) for seed in range(3))
    return all(line.mover != CHANCE for line in chain.from_iterable(games))


def read_source(source: str | os.PathLike[str], default: Table) -> tuple[Table, Table]:
    """The base settings and the user's. A file builds on `default`, and a recipe replaces it."""
    path = Path(source)
    if str(source) in RECIPES and not path.is_file():
        return {}, read_toml(RECIPES[str(source)])
    if not path.exists():
        raise FileError(f"{source} is neither a file nor a recipe ({', '.join(RECIPES)})")
    return default, read_toml(path)
