"""Bundled configurations: a default for each built-in game, and two published systems'."""

import os
from pathlib import Path

from pymcts.errors import FileError
from pymcts.games.native import BUILTIN
from pymcts.settings import Table, merge, read_toml

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def default_recipe(game_name: str, observation_shape: tuple[int, ...]) -> Table:
    """`gomoku.toml` for any Gomoku, and `gomoku8.toml` on top of it for the 8x8 board."""
    family = game_name.partition(":")[0]
    if family not in BUILTIN:
        return read_toml(RECIPES["other"])
    side = observation_shape[-1]
    names = [family, f"{family}{side}"] if observation_shape[-2:] == (side, side) else [family]
    return merge(*(read_toml(RECIPES[name]) for name in names if name in RECIPES))


def layered(source: str | os.PathLike[str], default: Table) -> tuple[Table, Table]:
    """The base and the user's changes: a file changes the default, a recipe's name replaces it."""
    path = Path(source)
    if str(source) in RECIPES and not path.is_file():
        return {}, read_toml(RECIPES[str(source)])
    if not path.exists():
        raise FileError(f"{source} is neither a file nor a recipe ({', '.join(RECIPES)})")
    return default, read_toml(path)
