"""Every setting of a training run, and how a run's settings are put together from their sources.

docs/cli.md describes each one. The `search` and `play` tables are the search's own dataclasses, so
a field that is added to those is a setting here too.
"""

import os
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_serializer, field_validator, model_validator

from pymcts._support.settings import Settings, Table, check_keys, is_none, merge, read_toml
from pymcts.arena import names_code
from pymcts.errors import FileError
from pymcts.games import Game, NativeGame, usual_max_moves
from pymcts.nn import Algorithm, ExtraPlanes, ModelSpec, NetConfig, Runtime, choose_device
from pymcts.runs import RunFolder
from pymcts.search import (
    MAX_GAMES,
    RULES,
    CustomRule,
    Dirichlet,
    PlayConfig,
    SearchConfig,
    available_cores,
)
from pymcts.training.recipes import (
    default_recipe,
    device_recipe,
    is_default_recipe,
    is_general_environment,
    names_recipe,
    read_source,
)

Count = Annotated[int, Field(ge=1, lt=2**31)]
Games = Annotated[int, Field(ge=1, le=MAX_GAMES)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
Share = Annotated[float, Field(ge=0, le=1)]
Threads = Annotated[int, Field(ge=1, le=1024)]
Merge = Literal["average", "latest", "latest_max"]

STAGED = ("search", "play", "self_play", "data", "optimizer")  # The tables that a stage can change.
_RECIPE_CORES = 4  # As many as a recipe's step of 128 rows can use, at 32 rows a thread.


class SelfPlayConfig(Settings):
    games: Games = 128
    batch_size: Count | None = None


class WorkersConfig(Settings):
    processes: Threads | None = None
    overlap: bool = True
    actors: Count | None = None
    actor_threads: Threads = 1
    actor_gpus: float = Field(default=0.0, ge=0, le=1)
    timeout: float = Field(default=60.0, gt=0, le=1e6)


class DataConfig(Settings):
    window_iterations: Count | None = 20
    window_samples: Count | None = None
    window_mb: Positive = 1024.0
    warm_up: int = Field(default=256, ge=2)
    merge: Merge | None = None
    search_value_weight: Share = 0.5
    reanalyse: int | None = Field(default=None, ge=1, le=1000)


class SymmetryConfig(Settings):
    mode: Literal["augment", "replace", "add"] | None = "augment"
    canonical_openings: bool = False
    planes: ExtraPlanes | None = None


class OptimizerConfig(Settings):
    name: Literal["adam", "adamw", "muon", "sgd"] = "adamw"
    rate: Positive = 3e-3
    weight_decay: float = Field(default=0.01, ge=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    batch_size: int = Field(default=256, ge=2, lt=2**31)
    reuse: Positive = 4.0
    epochs: Positive | None = None
    steps: Count | None = None
    value_weight: float = Field(default=1.0, ge=0)
    schedule: Literal["constant", "linear", "cosine", "halving"] = "linear"
    decay_from: float = Field(default=0.5, ge=0, lt=1)
    final_multiplier: Share = 0.05
    halving_period: int = Field(default=100, ge=2)
    clip_quantile: float | None = Field(default=None, gt=0, le=1)
    clip_history: Count = 1000
    divergence: float = Field(default=5.0, gt=1)


class MuZeroConfig(Settings):
    unroll: int = Field(default=3, ge=1, le=64)
    consistency: float = Field(default=1.0, ge=0, le=1000)


class EvaluationConfig(Settings):
    every: Count = 10
    games: Games = 40
    simulations: int | None = Field(default=None, ge=0, lt=2**31)
    opening_moves: int | None = Field(default=None, ge=0)
    reference: int | str | None = 0
    ladder: list[Count] = Field(default_factory=list)
    gate: float | None = Field(default=None, gt=0.5, le=1)
    gate_every: Count = 1
    rating_share: float = Field(default=0.05, ge=0, le=0.5)

    @field_validator("reference", mode="before")
    @classmethod
    def _check_reference(cls, value: object) -> object:
        if not (value is None or isinstance(value, str) or (type(value) is int and value >= 0)):
            raise ValueError(f"should be an iteration, a player or none, not {value!r:.60}")
        if isinstance(value, str) and names_code(value):
            raise ValueError("cannot name code, since a run stores its settings")
        return value


class LogConfig(Settings):
    keep_checkpoints: int = Field(default=3, ge=2)
    tensorboard: bool = False
    wandb: str | None = None


class TrainConfig(Settings):
    game: str
    algorithm: Algorithm = "alphazero"
    seed: int = Field(default=0, ge=0, lt=2**63)
    init: str | None = None
    threads: Threads | None = None
    device: str | None = None
    runtime: Runtime | None = None
    net: NetConfig = NetConfig()
    search: SearchConfig = SearchConfig(64)  # Self-play wants far fewer simulations than a match.
    play: PlayConfig = PlayConfig()
    self_play: SelfPlayConfig = SelfPlayConfig()
    workers: WorkersConfig = WorkersConfig()
    data: DataConfig = DataConfig()
    symmetry: SymmetryConfig = SymmetryConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    muzero: MuZeroConfig = MuZeroConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    log: LogConfig = LogConfig()
    stages: list[dict[str, Any]] = Field(default_factory=list, max_length=100)

    @field_validator("search", "play", mode="plain")
    @classmethod
    def _read_dataclass(cls, table: object, info: ValidationInfo) -> Any:
        return _from_table(cls.model_fields[str(info.field_name)].default, table)

    @field_serializer("search", "play")
    def _write_dataclass(self, settings: object) -> Any:
        return _to_table(settings)

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        window, needed = self.data.window_samples, max(self.data.warm_up, self.optimizer.batch_size)
        if window is not None and window < needed:
            raise ValueError(
                f"data.window_samples ({window}) must be at least data.warm_up and "
                f"optimizer.batch_size ({needed})"
            )
        if isinstance(self.search.rule, CustomRule):
            raise ValueError("a run stores its settings, so search.rule cannot be a CustomRule")
        if self.play.fast_fraction == 1:
            raise ValueError("play.fast_fraction = 1 leaves no move to learn from")
        if self.keeps_steps and (self.play.fast_fraction or self.data.merge):
            raise ValueError(
                "MuZero and data.reanalyse need every move of a game in order, so they take "
                "neither play.fast_fraction nor data.merge"
            )
        if self.symmetry.canonical_openings and self.play.first_moves:
            raise ValueError("set symmetry.canonical_openings or play.first_moves, not both")
        for stage in self.stages:
            tables = merge(stage)
            if fixed := [key for key in tables if key in type(self).model_fields.keys() - STAGED]:
                raise ValueError(f"a stage can change {', '.join(STAGED)}, but not {fixed[0]}")
            check_keys(tables, ("iteration", *STAGED))
            if type(stage.get("iteration")) is not int:
                raise ValueError("each of stages needs the iteration that it starts at")
        for stage in self.stages:
            if self.at(stage["iteration"]).optimizer.name != self.optimizer.name:
                raise ValueError("a stage cannot change optimizer.name")
            if self.at(stage["iteration"]).keeps_steps != self.keeps_steps:
                raise ValueError("a stage cannot turn data.reanalyse on or off")
        return self

    @property
    def keeps_steps(self) -> bool:
        return self.algorithm == "muzero" or self.data.reanalyse is not None

    def at(self, iteration: int) -> "TrainConfig":
        """The settings of that iteration, with every stage that has begun applied in turn."""
        changes = [
            {key: value for key, value in stage.items() if key != "iteration"}
            for stage in sorted(self.stages, key=lambda stage: stage["iteration"])
            if stage["iteration"] <= iteration
        ]
        if not changes:
            return self
        return TrainConfig.from_tables(self.model_dump(exclude={"stages"}), *changes)

    def net_spec(self, game: Game, own_net: bool) -> ModelSpec:
        mode = self.symmetry.mode
        has_discount = self.algorithm == "muzero" or is_general_environment(game)
        return ModelSpec.of(
            game,
            self.game,
            net=None if own_net else self.net,
            slap=None if mode == "augment" else mode,
            planes=self.symmetry.planes,
            algorithm=self.algorithm,
            discount=float(game.discount) if has_discount else None,
        )

    def stored(self) -> Table:
        return self.model_dump() | {"stages": list(map(self._spelled_out, self.stages))}

    def _spelled_out(self, stage: Table) -> Table:
        """`stage`, with all the fields of any rule or noise that it introduces.

        Otherwise a later change of their defaults would change the stored run.
        """
        before, after = (self.at(stage["iteration"] - back).model_dump() for back in (1, 0))
        stage = merge(stage)
        for table, key in ("search", "rule"), ("search", "noise"), ("play", "move_noise"):
            if key in stage.get(table, ()):
                old, given, new = before[table][key], stage[table][key], after[table][key]
                tables = all(isinstance(each, dict) for each in (old, given, new))
                stage[table][key] = given if tables and old.keys() == new.keys() else new
        return stage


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
    algorithm = merge(needed, stored, chosen, *changes).get("algorithm")
    has_base = reached is None and not names_recipe(source)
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
    return config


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


def _from_table(default: Any, table: object) -> Any:
    """The dataclass `default` with the table's changes. The dataclass checks the values itself."""
    if isinstance(table, type(default)):
        return table
    if not isinstance(table, Mapping):
        raise ValueError(f"should be a table, not {table!r}")
    check_keys(table, (field.name for field in fields(default)))
    try:
        return replace(default, **{key: _field_value(key, value) for key, value in table.items()})
    except TypeError as error:  # pydantic names the key for a ValueError only.
        raise ValueError(str(error)) from None


def _field_value(key: str, value: Any) -> Any:
    if key == "rule" and isinstance(value, str | Mapping):
        table = {"name": value} if isinstance(value, str) else dict(value)
        name = table.pop("name", "puct")
        if str(name).lower() not in RULES:
            raise ValueError(f"rule must be one of {', '.join(RULES)}, not {name!r}")
        return _from_table(RULES[name.lower()], table)
    if key in ("noise", "move_noise") and isinstance(value, Mapping):
        return _from_table(Dirichlet(), value)
    return None if is_none(value) else value


def _to_table(settings: Any) -> Any:
    if not is_dataclass(settings):
        return list(settings) if isinstance(settings, tuple) else settings
    table = {field.name: _to_table(getattr(settings, field.name)) for field in fields(settings)}
    name = type(settings).__name__.lower()
    return {"name": name} | table if name in RULES else table
