"""How a run's settings are put together from the recipe, its folder and the caller."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pymcts._support.settings import Table, merge, read_toml
from pymcts.errors import FileError
from pymcts.games import Game, NativeGame, is_builtin, usual_max_moves
from pymcts.nn import ModelSpec, NetSymmetry, choose_device
from pymcts.runs import RunFolder
from pymcts.search import MAX_GAMES, available_cores
from pymcts.training.config import STAGED, TrainConfig
from pymcts.training.recipes import (
    default_recipe,
    device_recipe,
    is_default_recipe,
    is_general_environment,
    names_recipe,
    read_source,
)

_RECIPE_CORES = 4  # As many as the usual step of 128 rows can use, at 32 rows a thread.
# A file with all of these is a run's config.toml, of this release or an earlier one. A setting that
# it lacks is younger than the file, and must not come from a recipe.
_TABLES_OF_A_RUN = {*STAGED, "net", "workers", "symmetry", "evaluation", "log", "stages"}


def resolve_config(
    game: Game,
    name: str,
    folder: RunFolder,
    source: str | os.PathLike[str] | None,
    *changes: Mapping[str, Any],
    init: ModelSpec | None = None,
    on_cluster: bool = False,
) -> TrainConfig:
    """The settings of a run of the game called `name`.

    Each of these overrides those before it: the game's recipe, scaled to the device or the cores;
    what the model `init` needs; the folder's own config.toml; the file or recipe `source`; and
    `changes`.
    """
    reached = max(folder.checkpoints.iterations(), default=None)
    stored = read_toml(folder.config) if reached is not None or folder.config.exists() else {}
    needed = _settings_of(init) if init else {}
    chosen = {} if source is None else read_source(source)
    own_file = {} if names_recipe(source) else chosen
    algorithm = merge(needed, stored, chosen, *changes).get("algorithm")
    is_whole = merge(stored, chosen).keys() >= _TABLES_OF_A_RUN
    has_base = reached is None and not (names_recipe(source) or is_whole)
    base = default_recipe(game, name, algorithm) if has_base else {}
    for owner, table in (folder.path, stored), (source, chosen), ("the setting", merge(*changes)):
        if table.get("game", name) != name:
            raise FileError(f"{owner} is for {table['game']}, not {name}")
    if is_default_recipe(source):
        chosen = _keeping(chosen, stored if reached is not None else needed)
    later = (needed, stored, chosen, *changes)
    config = TrainConfig.from_tables({"game": name}, base, *later)
    if config.algorithm == "muzero" or is_general_environment(game):
        if reached is None:
            limit = {"play.max_moves": usual_max_moves(game)}
            config = TrainConfig.from_tables({"game": name}, base, limit, *later)
    elif base:
        scaled = _scaled(game, config, merge(*later), on_cluster)
        config = TrainConfig.from_tables(
            {"game": name}, base, _fitted_to_symmetry(config), scaled, *later
        )
    if reached is not None:
        _check_unchanged(TrainConfig.from_tables({"game": name}, stored), config, folder, reached)
    elif "symmetry" not in merge(stored, own_file, *changes).get("net", ()):
        net = config.net.model_copy(update={"symmetry": _fitted_ties(game, config)})
        config = config.model_copy(update={"net": net})
    return config


def _fitted_ties(game: Game, config: TrainConfig) -> NetSymmetry | None:
    """As much of a recipe's or an earlier model's `net.symmetry` as holds for this run.

    The other `symmetry` settings are ways to treat a board's forms too, which ties would defeat.
    """
    wanted = config.net.symmetry
    if wanted is None or config.symmetry.planes or config.symmetry.mode != "augment":
        return None
    if is_builtin(game, "othello"):  # Only its first stones keep it from declaring all eight forms.
        return wanted
    if len(shape := game.observation_shape) != 3:
        return None
    places = np.arange(math.prod(shape)).reshape(shape)
    actions = {tuple(each.observation): each.actions for each in game.symmetries}
    if tuple(places[..., ::-1].flat) not in actions:
        return None
    cells = places[0].T.ravel()
    transposed = actions.get(tuple(places.swapaxes(1, 2).flat))
    is_square = transposed is not None and np.array_equal(transposed[: len(cells)], cells)
    return wanted if is_square else "mirror"


def _keeping(recipe: Table, fixed: Table) -> Table:
    """A game's recipe, without a net or an optimiser that a run could not change to.

    The recipes improve from release to release, and a command that names one must go on working.
    """
    dropped = {"net"} & fixed.keys()
    names = (table.get("optimizer", {}).get("name", "adamw") for table in (recipe, fixed))
    if "optimizer" in fixed and len(set(names)) > 1:
        dropped.add("optimizer")
    return {key: table for key, table in recipe.items() if key not in dropped}


def _fitted_to_symmetry(config: TrainConfig) -> Table:
    """SLAP's 'add' cannot use the policy head of most recipes."""
    return {"net.policy_head": "dense"} if config.symmetry.mode == "add" else {}


def _scaled(game: Game, config: TrainConfig, chosen: Table, on_cluster: bool) -> Table:
    """A recipe's own sizes would leave an accelerator or a large machine idle.

    A larger batch needs more games to fill it, and a window that holds it. So if any of these is
    `chosen`, the others stay too.
    """
    sizes = ("self_play", "games"), ("optimizer", "batch_size")
    is_chosen = any(key in chosen.get(table, ()) for table, key in sizes)
    keeps_sizes = is_chosen or config.data.window_samples is not None
    cores, workers = config.threads or available_cores(), config.workers
    kind = choose_device(config.device).type
    if on_cluster:
        kind = "cuda" if workers.actor_gpus else "cpu"
    if kind != "cpu" and config.runtime in (None, "torch", "half"):
        processes = None if isinstance(game, NativeGame) else workers.processes or cores
        recipe = device_recipe(game, kind, processes)
        if keeps_sizes:
            for table, key in sizes:
                del recipe[table][key]
        return recipe
    if (times := cores // _RECIPE_CORES) <= 1 or keeps_sizes:
        return {}
    return {
        "self_play.games": min(times * config.self_play.games, MAX_GAMES),
        "optimizer.batch_size": times * config.optimizer.batch_size,
    }


def _settings_of(spec: ModelSpec) -> Table:
    """The settings that a run needs if it is to start from such a model."""
    table: Table = {"algorithm": spec.algorithm, "symmetry.planes": spec.planes}
    if spec.slap:
        table["symmetry.mode"] = spec.slap
    if spec.net:
        table["net"] = spec.net.model_dump()
    return table


def _check_unchanged(old: TrainConfig, new: TrainConfig, folder: RunFolder, reached: int) -> None:
    """Refuses the changes that a run cannot take once it has a checkpoint."""
    fixed: list[tuple[str, object, object]] = [
        ("algorithm", old.algorithm, new.algorithm),
        ("seed", old.seed, new.seed),
        ("init", old.init, new.init),
        ("optimizer.name", old.optimizer.name, new.optimizer.name),
        *((f"net.{key}", value, getattr(new.net, key)) for key, value in old.net),
    ]
    if old.keeps_steps != new.keeps_steps:
        fixed.append(("data.reanalyse", old.data.reanalyse, new.data.reanalyse))
    reference = new.evaluation.reference
    if isinstance(reference, int) and 0 < reference <= reached:  # Too late to keep that net.
        fixed.append(("evaluation.reference", old.evaluation.reference, reference))
    for key, before, after in fixed:
        if before != after:
            raise ValueError(
                f"{folder.path} was started with {key} = {before}, which cannot become {after}; "
                "train into a new folder"
            )
