"""A run's settings, from three layers: the defaults, one recipe, and the user's."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pymcts._support.settings import Table, flattened, merge
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.environment import why_unsearchable
from pymcts.games.registry import is_builtin
from pymcts.nn.devices import choose_device
from pymcts.nn.growth import can_grow
from pymcts.nn.runtimes import uses_device
from pymcts.nn.spec import ModelSpec, NetSymmetry
from pymcts.runs.run import RunFolder
from pymcts.search.settings import available_cores
from pymcts.training.algorithms import ALGORITHMS
from pymcts.training.config import TrainConfig
from pymcts.training.old_files import is_complete, read_settings
from pymcts.training.recipes import PUBLISHED, RECIPES, names_recipe, read_recipe
from pymcts.training.sizes import USUAL_MINUTES, Compute, sizes_for

# A larger batch needs more games to fill it, and a window that holds it. So if the user sets any of
# these, none of them is sized.
_SIZED_TOGETHER = {"self_play.games", "optimizer.batch_size", "data.window_samples"}


def resolve_config(
    game: Game,
    name: str,
    folder: RunFolder,
    source: str | os.PathLike[str] | None,
    *changes: Mapping[str, Any],
    minutes: float | None = None,
    init: ModelSpec | None = None,
    on_cluster: bool = False,
) -> TrainConfig:
    """The settings of a run of the game called `name`, which is to last `minutes` in all.

    The user's layer is, in rising order: what the model `init` needs, the folder's own config.toml,
    the file `source`, and `changes`. `source` may instead name a recipe.
    """
    reached = max(folder.checkpoints.iterations(), default=None)
    stored = read_settings(folder.config) if reached is not None or folder.config.exists() else {}
    recipe = str(source) if names_recipe(source) else None
    given = {} if source is None or (recipe and recipe not in PUBLISHED) else _read(source)
    for owner, table in (folder.path, stored), (source, given), ("the setting", merge(*changes)):
        if table.get("game", name) != name:
            raise FileError(f"{owner} is for {table['game']}, not {name}")
    user = merge({"game": name}, _settings_of(init) if init else {}, stored, given, *changes)
    if reached is not None:
        old, config = (TrainConfig.from_tables({"game": name}, each) for each in (stored, user))
        _check_unchanged(old, config, recipe, folder, reached)
        return _grown(config, game, flattened(merge(given, *changes)), minutes, on_cluster)
    if recipe in PUBLISHED or is_complete(user):
        return TrainConfig.from_tables(user)
    recipe = recipe or _usual_recipe(game, name, user)
    config = _over_recipe(recipe, user, game, minutes or USUAL_MINUTES, on_cluster)
    if "net.symmetry" in flattened(merge(stored, given, *changes)):
        return config
    return TrainConfig.from_tables(config.stored(), {"net.symmetry": _fitted_ties(game, config)})


def default_config(game: Game, name: str, device: str | None) -> TrainConfig:
    """The settings that a new run of a few minutes would get."""
    return resolve_config(game, name, RunFolder(Path(os.devnull)), None, {"device": device})


def _read(source: str | os.PathLike[str]) -> Table:
    if not (names_recipe(source) or Path(source).exists()):
        raise FileError(f"{source} is neither a file nor a recipe ({', '.join(RECIPES)})")
    return read_recipe(str(source)) if names_recipe(source) else read_settings(source)


def _usual_recipe(game: Game, name: str, user: Table) -> str:
    usual = "muzero" if why_unsearchable(game) else "alphazero"
    checked = TrainConfig.from_tables({"game": name, "algorithm": user.get("algorithm", usual)})
    return ALGORITHMS[checked.algorithm].recipe(game, name)


def _over_recipe(
    recipe: str, user: Table, game: Game, minutes: float, on_cluster: bool
) -> TrainConfig:
    """The user's settings over the recipe, which is sized for the compute."""
    base = read_recipe(recipe)
    unsized, taken = TrainConfig.from_tables(base, user), _never_sized(flattened(user))
    if "data.window_iterations" in taken:  # The user's window is not to grow with the run either.
        taken.add("data.window_share")
    sizes = _sizes(recipe, unsized, game, minutes, on_cluster)
    sizes = {key: value for key, value in sizes.items() if key not in taken}
    if unsized.symmetry.mode == "add":  # SLAP's 'add' cannot use the policy head of most recipes.
        base = merge(base, {"net.policy_head": "dense"})
    record = {"sizing": {"recipe": recipe, "chosen": sizes}}
    return TrainConfig.from_tables(base, sizes, record, user)


def _never_sized(asked: Table) -> set[str]:
    """The keys that the user has set, and those that are sized only together with them."""
    return asked.keys() | (_SIZED_TOGETHER if asked.keys() & _SIZED_TOGETHER else set())


def _sizes(recipe: str, config: TrainConfig, game: Game, minutes: float, on_cluster: bool) -> Table:
    kind = choose_device(config.device).type
    if on_cluster:
        kind = "cuda" if config.workers.actor_gpus else "cpu"
    kind = kind if uses_device(config.runtime) else "cpu"
    usual = TrainConfig.from_tables({"game": config.game}, read_recipe(recipe))
    return sizes_for(usual, game, Compute(kind, config.threads or available_cores(), minutes))


def _grown(
    config: TrainConfig, game: Game, asked: Table, minutes: float | None, on_cluster: bool
) -> TrainConfig:
    """A resumed run's settings, with larger sizes if its new length calls for them.

    A size that the user has set, now or in config.toml, stays as it is.
    """
    now, recipe = flattened(config.stored()), config.sizing.recipe
    recorded, taken = flattened(config.sizing.chosen), _never_sized(asked)
    chosen = {
        key: size for key, size in recorded.items() if key not in taken and now.get(key) == size
    }
    if minutes is not None and recipe in RECIPES:
        spec = config.model_spec(game)
        for key, value in _sizes(str(recipe), config, game, minutes, on_cluster).items():
            is_number = type(value) is type(chosen.get(key)) and type(value) in (int, float)
            if is_number and (can_grow(spec, spec) or not key.startswith("net.")):
                chosen[key] = max(chosen[key], value)
    record = {"sizing": {"recipe": recipe, "chosen": chosen}}
    return TrainConfig.from_tables(config.stored() | record, chosen)


def _fitted_ties(game: Game, config: TrainConfig) -> NetSymmetry | None:
    """As much of a recipe's or an earlier model's `net.symmetry` as holds for this run.

    SLAP and the extra planes are other ways to use a board's symmetry, and do not work with ties.
    """
    wanted = config.net.symmetry
    if wanted is None or config.symmetry.planes or config.symmetry.mode != "augment":
        return None
    # Othello's rules have eight symmetries; only its start position breaks some.
    if is_builtin(game, "othello"):
        return wanted
    if len(shape := game.observation_shape) != 3:
        return None
    # A mirror and a transposition generate all eight symmetries of a square.
    places = np.arange(math.prod(shape)).reshape(shape)
    actions = {tuple(each.observation): each.actions for each in game.symmetries}
    if tuple(places[..., ::-1].flat) not in actions:
        return None
    cells = places[0].T.ravel()
    transposed = actions.get(tuple(places.swapaxes(1, 2).flat))
    is_square = transposed is not None and np.array_equal(transposed[: len(cells)], cells)
    return wanted if is_square else "mirror"


def _settings_of(spec: ModelSpec) -> Table:
    """The settings that a run needs if it is to start from such a model."""
    table: Table = {"algorithm": spec.algorithm, "symmetry.planes": spec.planes}
    if spec.slap:
        table["symmetry.mode"] = spec.slap
    if spec.net:
        table["net"] = spec.net.model_dump()
    return table


def _check_unchanged(
    old: TrainConfig, new: TrainConfig, recipe: str | None, folder: RunFolder, reached: int
) -> None:
    """Refuses the changes that a run cannot take once it has a checkpoint."""
    fixed: list[tuple[str, object, object]] = [
        ("algorithm", old.algorithm, new.algorithm),
        ("seed", old.seed, new.seed),
        ("init", old.init, new.init),
        ("optimizer.name", old.optimizer.name, new.optimizer.name),
        *((f"net.{key}", value, getattr(new.net, key)) for key, value in old.net),
    ]
    if recipe and old.sizing.recipe:
        fixed.append(("the recipe", old.sizing.recipe, recipe))
    algorithm = ALGORITHMS[old.algorithm](old, None, None)
    if algorithm.targets(old).steps != algorithm.targets(new).steps:
        fixed.append(("data.reanalyse", old.data.reanalyse, new.data.reanalyse))
    reference = new.evaluation.reference
    if isinstance(reference, int) and 0 < reference <= reached:  # That iteration's net is gone.
        fixed.append(("evaluation.reference", old.evaluation.reference, reference))
    for key, before, after in fixed:
        if before != after:
            raise ValueError(
                f"{folder.path} was started with {key} = {before}, which cannot become {after}; "
                "train into a new folder"
            )
