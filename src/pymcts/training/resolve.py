"""Which settings a run gets, from its recipe, its folder and its user."""

import os
from collections.abc import Mapping
from typing import Any

from pymcts._support.settings import Table, merge, read_toml
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.nn import ModelSpec
from pymcts.training.config import TrainConfig
from pymcts.training.folder import RunFolder
from pymcts.training.recipes import default_recipe, layered

ConfigSource = str | os.PathLike[str] | None


def resolve_config(
    game: Game,
    name: str,
    folder: RunFolder,
    source: ConfigSource,
    *changes: Mapping[str, Any],
    init: ModelSpec | None = None,
) -> TrainConfig:
    """Later wins: the game's recipe, `init`, the folder's own file, `source`, `changes`."""
    reached = max(folder.checkpoints.iterations(), default=None)
    stored = read_toml(folder.config) if reached is not None or folder.config.exists() else {}
    base = default_recipe(game, name) if reached is None else {}
    base, chosen = (base, {}) if source is None else layered(source, base)
    for owner, table in (folder.path, stored), (source, chosen), ("the setting", merge(*changes)):
        if table.get("game", name) != name:
            raise FileError(f"{owner} is for {table['game']}, not {name}")
    config = TrainConfig.from_tables(
        {"game": name}, base, _settings_of(init) if init else {}, stored, chosen, *changes
    )
    if reached is not None:
        _check_unchanged(TrainConfig.from_tables({"game": name}, stored), config, folder, reached)
    return config


def model_spec(game: Game, config: TrainConfig, own_net: bool) -> ModelSpec:
    mode = config.symmetry.mode
    return ModelSpec.of(
        game,
        config.game,
        net=None if own_net else config.net,
        slap=None if mode == "augment" else mode,
        planes=config.symmetry.planes,
    )


def _settings_of(spec: ModelSpec) -> Table:
    """The settings that a run needs if it is to start from such a model."""
    table: Table = {"symmetry.planes": spec.planes}
    if spec.slap:
        table["symmetry.mode"] = spec.slap
    if spec.net:
        table["net"] = spec.net.model_dump()
    return table


def _check_unchanged(old: TrainConfig, new: TrainConfig, folder: RunFolder, reached: int) -> None:
    fixed: list[tuple[str, object, object]] = [
        ("seed", old.seed, new.seed),
        ("init", old.init, new.init),
        ("optimizer.name", old.optimizer.name, new.optimizer.name),
        *((f"net.{key}", value, getattr(new.net, key)) for key, value in old.net),
    ]
    reference = new.evaluation.reference
    if isinstance(reference, int) and 0 < reference <= reached:  # Too late to keep that net.
        fixed.append(("evaluation.reference", old.evaluation.reference, reference))
    for key, before, after in fixed:
        if before != after:
            raise ValueError(
                f"{folder.path} was started with {key} = {before}, which cannot become {after}; "
                "train into a new folder"
            )
