"""Settings of a POMO run. The defaults train on 20 cities in minutes, on two CPU cores."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from pymcts._support.settings import Settings, Table, read_toml
from pymcts._support.text import read_json
from pymcts.tsp.problem import MAX_CITIES

RECIPES = Path(__file__).parent / "recipes"
MAX_SETS_MB = 4
MAX_LENGTHS = 30_000  # With more, config.toml would be too large to read back.

Count = Annotated[int, Field(ge=1, le=10**9)]
Cities = Annotated[int, Field(ge=4, le=MAX_CITIES)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Weight = Annotated[float, Field(ge=0)]


class NetConfig(Settings):
    width: int = Field(default=64, ge=1, le=4096)
    layers: int = Field(default=5, ge=1, le=64)
    heads: int = Field(default=4, ge=1, le=64)
    hidden: int = Field(default=128, ge=1, le=16_384)
    distance_bias: bool = True
    """Whether the encoder's attention and the choice of city start out favouring near cities."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class Curriculum(Settings):
    """Instances grow from `start` to `stop` cities, by `step` every `every` epochs."""

    start: Cities = 20
    stop: Cities = 20
    step: Count = 1
    every: Count = 1
    spread: float = Field(default=0.0, ge=0, le=1e6)
    """Above 0, each batch draws its size from a normal of this deviation around the epoch's."""

    @model_validator(mode="after")
    def _grows(self) -> Self:
        if self.stop < self.start:
            raise ValueError(f"stop {self.stop} is below start {self.start}")
        return self

    def centre(self, epoch: int) -> int:
        """Epochs count from 1."""
        return min(self.start + self.step * ((epoch - 1) // self.every), self.stop)

    def draw(self, epoch: int, batches: int, rng: np.random.Generator) -> list[int]:
        """The size of each batch of an epoch."""
        if self.spread < 0.01:
            return [self.centre(epoch)] * batches
        sizes = np.arange(self.start, self.stop + 1)
        density = np.exp(-0.5 * ((sizes - self.centre(epoch)) / self.spread) ** 2)
        return [int(size) for size in rng.choice(sizes, batches, p=density / density.sum())]


class ValidationSet(Settings):
    """The instances `numpy.random.default_rng(seed).random((instances, cities, 2))`."""

    cities: Cities
    instances: int = Field(default=256, ge=1, le=100_000)
    seed: Seed = 1
    lengths: list[Annotated[float, Field(gt=0)]] = Field(default=[])
    """A reference length for each instance, from which the gap is reported."""

    @model_validator(mode="after")
    def _has_a_length_each(self) -> Self:
        if self.lengths and len(self.lengths) != self.instances:
            raise ValueError(f"{len(self.lengths)} lengths for {self.instances} instances")
        return self

    def coordinates(self) -> np.ndarray:
        return np.random.default_rng(self.seed).random((self.instances, self.cities, 2))


class TrainConfig(Settings):
    seed: Seed = 0
    epochs: Count = 40
    batches: Count = 128
    """Optimiser steps in an epoch."""
    batch_size: int = Field(default=64, ge=1, le=65_536)
    shards: int = Field(default=2, ge=1, le=256)
    """A batch is split this many ways, each part on its own thread."""
    learning_rate: float = Field(default=2e-3, gt=0)
    rate_steps: list[Count] = Field(default=[28, 36])
    """The epochs from which the rate is multiplied by `rate_factor` once more."""
    rate_factor: float = Field(default=0.25, gt=0, le=1)
    weight_decay: Weight = 0.0
    adam_beta2: float = Field(default=0.99, ge=0, lt=1)
    leader_weight: Weight = 20.0
    """Each instance's shortest rollout counts this many times more."""
    invariance_weight: Weight = 0.0
    device: str = "cpu"
    net: NetConfig = NetConfig()
    curriculum: Curriculum = Curriculum()
    validation: list[ValidationSet] = Field(default=[ValidationSet(cities=20)], min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.batch_size % self.shards:
            raise ValueError(
                f"batch_size {self.batch_size} is not a multiple of shards {self.shards}"
            )
        if len({each.cities for each in self.validation}) < len(self.validation):
            raise ValueError("validation has two sets of the same size")
        if sum(len(each.lengths) for each in self.validation) > MAX_LENGTHS:
            raise ValueError(f"validation has more than {MAX_LENGTHS:,} reference lengths")
        return self

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.rate_factor ** sum(epoch >= at for at in self.rate_steps)


def read_recipe(name: str) -> Table:
    """How a named recipe differs from the defaults."""
    names = sorted(path.stem for path in RECIPES.glob("*.toml"))
    if name not in names:
        raise ValueError(f"unknown recipe {name!r}; choose from {', '.join(names)}")
    return read_toml(RECIPES / f"{name}.toml")


def read_sets(path: Path) -> list[Any]:
    """A JSON list of tables that each describe a `ValidationSet`."""
    sets = read_json(path, MAX_SETS_MB)
    return sets if isinstance(sets, list) else [sets]
