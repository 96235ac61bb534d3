"""Bundled configurations: a default for each built-in game, and two published systems'."""

import os
from pathlib import Path

from pymcts.errors import FileError
from pymcts.games.game import Game
from pymcts.games.native import BUILTIN
from pymcts.settings import Table, read_toml

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def default_recipe(game: Game, name: str) -> Table:
    family = name.partition(":")[0]
    general = "unbounded" if game.value_range is None else "other"
    return read_toml(RECIPES[family if family in BUILTIN else general])


def layered(source: str | os.PathLike[str], default: Table) -> tuple[Table, Table]:
    """The base and the user's changes: a file changes the default, a recipe's name replaces it."""
    path = Path(source)
    if str(source) in RECIPES and not path.is_file():
        return {}, read_toml(RECIPES[str(source)])
    if not path.exists():
        raise FileError(f"{source} is neither a file nor a recipe ({', '.join(RECIPES)})")
    return default, read_toml(path)
