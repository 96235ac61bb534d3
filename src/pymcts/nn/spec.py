"""What describes a model, apart from its weights. It needs no torch."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pymcts._support.advice import advice
from pymcts._support.settings import Settings
from pymcts.games import Game
from pymcts.games.environment import (
    ActionBins,
    Environment,
    bin_count,
    bins_of,
    with_bins,
    with_channels,
)
from pymcts.games.game import value_size
from pymcts.games.gomoku import as_seen_by
from pymcts.games.move_table import MoveTable, move_table

Size = Annotated[int, Field(ge=1, le=1 << 24)]
Algorithm = Literal["alphazero", "muzero"]
Slap = Literal["replace", "add"]
ExtraPlanes = Literal["centred", "position", "centred_position"]
NetSymmetry = Literal["mirror", "square"]


class NetConfig(Settings):
    """docs/cli.md describes each setting. These defaults are those of old model files."""

    kind: Literal["residual", "plain"] = "residual"
    blocks: int = Field(default=2, ge=0, le=128)
    channels: int = Field(default=32, ge=1, le=4096)
    stem: Literal[1, 3, 5, 7] = 3
    policy_head: Literal["dense", "cells", "columns", "moves"] = "dense"
    value_head: Literal["dense", "pooled"] = "dense"
    head_channels: int = Field(default=4, ge=1, le=1024)
    hidden: int = Field(default=64, ge=1, le=16_384)
    dropout: float = Field(default=0.0, ge=0, lt=1)
    extra_layer: bool = False
    batch_norm: bool = True
    symmetry: NetSymmetry | None = None


NEW_NET = NetConfig(batch_norm=False)
"""The defaults of a new net. The native runtime cannot train batch norm."""


@dataclass(frozen=True)
class Sizes:
    """What goes into a network and what comes out."""

    inputs: tuple[int, ...]
    actions: int
    values: int = 1
    value_range: tuple[float, float] | None = (-1, 1)
    moves: MoveTable | None = None

    def move_sources(self) -> tuple[int, int, NDArray[np.int64]]:
        """The move head's count of planes, its count of actions off the board, and its sources.

        Those are [2, actions]: where each logit's terms lie, among the planes' cells and then
        those actions.
        """
        if self.moves is None:
            raise ValueError("net.policy_head = 'moves' needs the game's table of moves")
        area = self.inputs[1] * self.inputs[2]
        is_placed = np.array(list(map(bool, self.moves)))
        kinds, origins, targets = np.array(list(filter(None, self.moves))).T
        planes, others = 2 * int(kinds.max() + 1), int((~is_placed).sum())
        sources = np.empty((2, self.actions), np.int64)
        sources[:, is_placed] = 2 * kinds * area + origins, (2 * kinds + 1) * area + targets
        sources[:, ~is_placed] = planes * area + np.arange(others)
        return planes, others, sources


class ModelSpec(Settings):
    """All that a model file says besides its weights."""

    game: str
    """For messages only: it is never loaded."""
    observation_shape: list[Size] = Field(min_length=1, max_length=8)
    num_actions: Size
    value_size: Size = 1
    value_range: list[float] | None = Field(default=[-1.0, 1.0], min_length=2, max_length=2)
    net: NetConfig | None = None
    """None for a user's own architecture."""
    slap: Slap | None = None
    planes: ExtraPlanes | None = None
    algorithm: Algorithm = "alphazero"
    discount: float | None = Field(default=None, gt=0, le=1)
    """The discount that it was trained with, for MuZero or an environment. Other games fix it."""
    value_units: list[float] | None = Field(default=None, min_length=2, max_length=2)
    """For a user's net: the scale and the shift that turn its values into the game's units."""
    channels_last: list[bool] | None = None
    """The order of axes in an environment's observations; see `Environment.channels_last`."""
    action_bins: ActionBins | None = Field(default=None, min_length=1)
    """For continuous actions. Their combinations are numbered with the last dimension fastest."""
    moves: MoveTable | None = Field(default=None, repr=False)
    """For the policy head of that name."""

    @model_validator(mode="after")
    def _check_moves(self) -> Self:
        if self.moves is None:
            return self
        shape, placed = self.observation_shape, list(filter(None, self.moves))
        if len(shape) != 3 or len(self.moves) != self.num_actions or not placed:
            raise ValueError("moves needs a board, and an entry for each action")
        ends = self.num_actions, *[shape[1] * shape[2]] * 2
        for move in placed:
            if len(move) != 3 or not all(0 <= n < end for n, end in zip(move, ends, strict=True)):
                raise ValueError(f"moves holds {move!s:.80}, which is no kind with two cells")
        return self

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if self.action_bins and math.prod(map(len, self.action_bins)) != self.num_actions:
            raise ValueError("action_bins must have a combination for each action")
        return self

    @model_validator(mode="after")
    def _check_muzero(self) -> Self:
        if self.algorithm == "muzero" and (self.net is None or self.slap or self.planes):
            raise ValueError("MuZero has nets of its own, which take neither SLAP nor extra planes")
        return self

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.value_range and self.value_range[0] >= self.value_range[1]:
            raise ValueError(f"value_range must be [low, high], not {self.value_range}")
        return self

    @model_validator(mode="after")
    def _check_planes(self) -> Self:
        if self.planes and self.slap == "add":
            raise ValueError("extra planes cannot be combined with SLAP's 'add'")
        if self.planes and (len(self.observation_shape) != 3 or self.observation_shape[0] < 2):
            raise ValueError("extra planes need a board whose first two planes are the stones")
        if self.slap == "add" and self.net and self.net.policy_head != "dense":
            raise ValueError("SLAP's 'add' needs net.policy_head = 'dense'")
        return self

    @classmethod
    def of(cls, game: Game, name: str, **options: Any) -> Self:
        if dict(options.get("net") or {}).get("policy_head") == "moves":
            options["moves"] = options.get("moves") or move_table(game)
        else:
            options.pop("moves", None)
        return cls.from_tables(
            {
                "game": name,
                "observation_shape": [int(size) for size in game.observation_shape],
                "num_actions": int(game.num_actions),
                "value_size": int(value_size(game)),
                "value_range": game.value_range and [float(end) for end in game.value_range],
                "channels_last": game.channels_last if isinstance(game, Environment) else None,
                "action_bins": bins_of(game),
            },
            options,
        )

    @property
    def stack_axis(self) -> int:
        """Where SLAP's 'add' joins its two forms: the rows of a board."""
        return max(len(self.observation_shape) - 2, 0)

    def net_sizes(self) -> Sizes:
        shape, actions = list(self.observation_shape), self.num_actions
        if self.planes:
            shape[0] += 4
        if self.slap == "add":
            shape[self.stack_axis] = 2 * shape[self.stack_axis] + 1
            actions *= 2
        ends = self.value_range
        value_range = (ends[0], ends[1]) if ends else None
        return Sizes(tuple(shape), actions, self.value_size, value_range, self.moves)

    def mismatch(self, game: Game) -> str | None:
        """Why the model cannot play `game`, if it cannot."""
        game = with_channels(game, self.channels_last)
        theirs = (tuple(game.observation_shape), game.num_actions, value_size(game))
        ours = (tuple(self.observation_shape), self.num_actions, self.value_size)
        if as_seen_by(game, self.game) is not game:
            return f"the model is for {self.game}, whose planes are not this game's"
        if self.action_bins and bins_of(game) != self.action_bins:
            return self._other_bins(game, self.action_bins)
        if bins_of(game) and not self.action_bins:
            return f"the model is for {self.game}, whose actions were not continuous"
        if ours == theirs:
            return None
        hint = ". Did it have other wrappers?" if isinstance(game, Environment) else ""
        return (
            f"the model is for {self.game}, whose observation shape, actions and values are "
            f"{ours}; this game's are {theirs}{hint}"
        )

    def _other_bins(self, game: Game, bins: ActionBins) -> str:
        if bins_of(with_bins(game, bins)) == bins:
            option = f"action_bins={bin_count(bins)}"
            how = advice(python=f"set env.{option}", command=f"add the option {option}")
            return f"the model was trained with another number of bins for each action: {how}"
        ends = ", ".join(f"{values[0]:g} to {values[-1]:g}" for values in bins)
        return (
            f"the model is for {self.game}, whose actions go from {ends}, and this game's do not. "
            "Did it have other wrappers?"
        )
