"""Bundled configurations: a default for each built-in game, and two published systems'.

Those in overlays/ are laid over a default, as on an accelerator.
"""

import math
import os
import random
from itertools import chain
from pathlib import Path

import numpy as np

from pymcts._support.settings import Table, merge, read_toml
from pymcts.arena import may_rescale
from pymcts.errors import FileError
from pymcts.games import BUILTIN, CHANCE, Environment, Game, Playthrough, is_duel, value_size

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_PUBLISHED = "slap", "nagibator"
_OPENING = 12  # plies, in which most cells are still empty
_GAMES_PER_PROCESS = 512  # Their steps then take several times as long as a call of the net.
_ITERATION_BYTES = 2**31  # Samples are packed only once all of an iteration's games have ended.
_FEWEST_GAMES = 64


def default_recipe(game: Game, name: str, algorithm: object = None) -> Table:
    if algorithm == "muzero":
        duel = _overlay("muzero_duel") if game.num_players == 2 else {}
        return merge(read_toml(RECIPES["muzero"]), duel)
    if is_general_environment(game):
        is_certain = may_rescale(game, is_imagined=False)
        traced = {} if is_certain and value_size(game) == 1 else _overlay("traced")
        return merge(read_toml(RECIPES["environment"]), {"search.rule.rescale": is_certain}, traced)
    family = name.partition(":")[0]
    return read_toml(RECIPES[family if family in BUILTIN else _family_of(game)])


def device_recipe(game: Game, kind: str, processes: int | None) -> Table:
    """`processes` is how many step the game, or None if the engine's threads do."""
    recipe = _overlay("mps" if kind == "mps" else "cuda")
    sizes, start = recipe["self_play"], Playthrough.start(game)
    plies = sum(len(list(start.at_random(random.Random(seed), 1000))) for seed in range(3)) / 3
    game_bytes = plies * (4 * math.prod(game.observation_shape) + 5 * game.num_actions)
    fitting = max(int(_ITERATION_BYTES / game_bytes), _FEWEST_GAMES)
    sizes["games"] = min(sizes["games"], fitting)
    if processes is not None:
        sizes["games"] = min(sizes["games"], _GAMES_PER_PROCESS * processes)
        sizes["batch_size"] = sizes["games"]
    return recipe


def _overlay(name: str) -> Table:
    return read_toml(Path(__file__).parent / "overlays" / f"{name}.toml")


def recipe_on(kind: str, game: Game, name: str) -> Table:
    """The default recipe on that kind of device."""
    overlay = {} if kind == "cpu" else device_recipe(game, kind, None)
    return merge(default_recipe(game, name), overlay)


def is_default_recipe(source: str | os.PathLike[str] | None) -> bool:
    return names_recipe(source) and str(source) not in _PUBLISHED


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


def read_source(source: str | os.PathLike[str]) -> Table:
    if names_recipe(source):
        return read_toml(RECIPES[str(source)])
    if not Path(source).exists():
        raise FileError(f"{source} is neither a file nor a recipe ({', '.join(RECIPES)})")
    return read_toml(Path(source))
