"""Every setting of a training run.

docs/cli.md describes each one. The `search` and `play` tables are the search's own dataclasses, so
a field that is added to those is a setting here too.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_serializer, field_validator, model_validator

from pymcts._support.settings import Settings, Table, check_keys, is_none, merge
from pymcts.arena.parser import names_code
from pymcts.games import Game
from pymcts.games.move_table import MoveTable
from pymcts.nn.runtimes import Runtime
from pymcts.nn.spec import NEW_NET, Algorithm, ExtraPlanes, ModelSpec, NetConfig
from pymcts.search import CustomRule, Dirichlet, PlayConfig, SearchConfig
from pymcts.search.config import RULES
from pymcts.search.jobs import MAX_GAMES

Count = Annotated[int, Field(ge=1, lt=2**31)]
Games = Annotated[int, Field(ge=1, le=MAX_GAMES)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
Share = Annotated[float, Field(ge=0, le=1)]
Threads = Annotated[int, Field(ge=1, le=1024)]
Merge = Literal["average", "latest", "latest_max"]

STAGED = ("search", "play", "self_play", "data", "optimizer")  # The tables that a stage can change.


class SelfPlayConfig(Settings):
    games: Games = 64
    batch_size: Count | None = None


class WorkersConfig(Settings):
    processes: Threads | None = None
    overlap: int = True
    actors: Count | None = None
    actor_threads: Threads = 1
    actor_gpus: float = Field(default=0.0, ge=0, le=1)
    timeout: float = Field(default=60.0, gt=0, le=1e6)

    @field_validator("overlap", mode="plain")
    @classmethod
    def _check_overlap(cls, value: object) -> object:
        if not (isinstance(value, int) and 0 <= value <= 32):
            raise ValueError(f"should be true, false or a number up to 32, not {value!r:.60}")
        return value


class DataConfig(Settings):
    window_iterations: Count | None = 10
    window_share: Share = 0.0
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
    batch_size: int = Field(default=128, ge=2, lt=2**31)
    reuse: Positive = 4.0
    epochs: Positive | None = None
    steps: Count | None = None
    average: float = Field(default=0.0, ge=0, lt=1)
    value_weight: float = Field(default=1.0, ge=0)
    schedule: Literal["constant", "linear", "cosine", "halving"] = "linear"
    decay_from: float = Field(default=0.5, ge=0, lt=1)
    final_multiplier: Share = 0.05
    halving_period: int = Field(default=100, ge=2)
    clip_quantile: float | None = Field(default=None, gt=0, le=1)
    graph: bool = True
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
    checkpoint_every: Count = 1
    keep_checkpoints: int = Field(default=3, ge=2)
    tensorboard: bool = False
    wandb: str | None = None


class SizingConfig(Settings):
    """The run's record of the sizes that were chosen for it, and so may grow when it resumes."""

    recipe: str | None = None
    chosen: dict[str, Any] = Field(default_factory=dict)


class TrainConfig(Settings):
    game: str
    algorithm: Algorithm = "alphazero"
    seed: int = Field(default=0, ge=0, lt=2**63)
    init: str | None = None
    threads: Threads | None = None
    device: str | None = None
    runtime: Runtime | None = None
    net: NetConfig = NEW_NET
    search: SearchConfig = SearchConfig(32)  # Self-play wants far fewer simulations than a match.
    play: PlayConfig = PlayConfig()
    self_play: SelfPlayConfig = SelfPlayConfig()
    workers: WorkersConfig = WorkersConfig()
    data: DataConfig = DataConfig()
    symmetry: SymmetryConfig = SymmetryConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    muzero: MuZeroConfig = MuZeroConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    log: LogConfig = LogConfig()
    sizing: SizingConfig = SizingConfig()
    stages: list[dict[str, Any]] = Field(default_factory=list, max_length=100)

    @field_validator("net", mode="before")
    @classmethod
    def _complete_net(cls, table: object) -> object:
        return {**dict(NEW_NET), **table} if isinstance(table, Mapping) else table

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
        return self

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

    def model_spec(
        self,
        game: Game,
        own_net: bool = False,
        discount: float | None = None,
        moves: MoveTable | None = None,
    ) -> ModelSpec:
        mode = self.symmetry.mode
        return ModelSpec.of(
            game,
            self.game,
            net=None if own_net else self.net,
            slap=None if mode == "augment" else mode,
            planes=self.symmetry.planes,
            algorithm=self.algorithm,
            discount=discount,
            moves=moves,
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
