"""The replay: training samples made from episodes, and the window of recent ones."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymcts.nn import ModelSpec, Symmetries
from pymcts.search import Episode
from pymcts.training.config import DataConfig, Merge

_EXTRAS = "outcomes", "moves_left", "next_policies"


class Samples(NamedTuple):
    """A row for each of N positions, oldest first."""

    observations: Tensor  # [N, *observation_shape]
    legal: Tensor  # [N, actions], bool
    policies: Tensor  # [N, actions]
    values: Tensor  # [N, 1] or [N, players], starting with the mover
    iterations: Tensor  # [N], the iteration that played it
    # For a user's loss; see own_loss.Batch. In any other run these have no columns.
    outcomes: Tensor  # as `values`
    moves_left: Tensor  # [N, 1]
    next_policies: Tensor  # [N, actions]

    @classmethod
    def from_columns(cls, columns: Mapping[str, Tensor]) -> "Samples":
        nothing = torch.empty(len(columns["values"]), 0)
        return cls(**dict.fromkeys(_EXTRAS, nothing) | dict(columns))

    @classmethod
    def of(cls, episodes: Sequence[Episode], iteration: int, search_weight: float) -> "Samples":
        """The value target is the game's return, mixed with `search_weight` of the search's."""
        observations, legal, policies, returns, estimates = (
            torch.from_numpy(np.concatenate([getattr(episode, name) for episode in episodes]))
            for name in ("observations", "legal", "policies", "values", "search_values")
        )
        values = torch.lerp(returns, estimates, search_weight)
        values = values.unsqueeze(1) if values.dim() == 1 else values
        iterations, nothing = torch.full([len(values)], iteration), torch.empty(len(values), 0)
        return cls(observations, legal, policies, values, iterations, nothing, nothing, nothing)

    def with_extras(self, episodes: Sequence[Episode], has_fast_moves: bool) -> "Samples":
        """Adds what a user's loss is offered, from the episodes that gave these samples."""
        outcomes = torch.from_numpy(np.concatenate([episode.values for episode in episodes]))
        left = np.concatenate([len(episode.actions) - episode.plies for episode in episodes])
        # A gap between samples is chance's, unless it may hide a move that gave no sample.
        gaps = np.concatenate([np.diff(each.plies, append=-1) for each in episodes])
        has_next = torch.from_numpy(gaps == 1 if has_fast_moves else gaps > 0)
        return self._replace(
            outcomes=outcomes.view_as(self.values),
            moves_left=torch.from_numpy(left).float().unsqueeze(1),
            next_policies=self.policies.roll(-1, 0) * has_next.unsqueeze(1),
        )

    @property
    def has_extras(self) -> bool:
        return self.outcomes.shape[1] > 0

    def columns(self, extras: bool = True) -> dict[str, Tensor]:
        """Those that are in use."""
        left_out = () if extras and self.has_extras else _EXTRAS
        return {name: column for name, column in self._asdict().items() if name not in left_out}

    @classmethod
    def join(cls, parts: Iterable["Samples"]) -> "Samples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.values)

    def rows(self, which: Tensor | slice) -> "Samples":
        return Samples(*(column[which] for column in self))

    def to(self, device: torch.device) -> "Samples":
        return Samples(*(column.to(device) for column in self))

    def turned(self, symmetries: Symmetries, which: Tensor) -> "Samples":
        """Row i under symmetry `which[i]`."""
        following = self.next_policies
        return self._replace(
            next_policies=symmetries.turn_actions(following, which)
            if self.has_extras
            else following,
            observations=symmetries.turn_observations(self.observations, which),
            legal=symmetries.turn_actions(self.legal, which),
            policies=symmetries.turn_actions(self.policies, which),
        )

    def canonical(self, symmetries: Symmetries) -> "Samples":
        _, giving = symmetries.canonical(self.observations)
        return self.turned(symmetries, giving.byte().argmax(1))

    def merged(self, how: Merge) -> "Samples":
        """A row for each distinct position, with the mean of the targets that `how` keeps.

        The window may fill the memory, so no step here holds more than one copy of it.
        """
        first, position = _distinct_rows(self.observations, self.legal)
        positions = len(first)

        def largest(column: Tensor) -> Tensor:
            start = column.new_zeros(positions)
            return start.scatter_reduce(0, position, column, "amax", include_self=False)

        latest = largest(self.iterations)
        kept = (self.iterations == latest[position]) | (how == "average")
        if how == "latest_max":
            value = self.values[:, 0].masked_fill(~kept, -torch.inf)
            kept = value == largest(value)[position]
        position[~kept] = positions  # These are summed into a spare row, which is then cut off.
        counts = position.bincount()[:positions, None]

        def mean(column: Tensor) -> Tensor:
            sums = column.new_zeros(positions + 1, column.shape[1]).index_add_(0, position, column)
            return sums[:positions].div_(counts)

        targets = mean(self.policies), mean(self.values)
        extras = (mean(getattr(self, name)) for name in _EXTRAS)
        return Samples(self.observations[first], self.legal[first], *targets, latest, *extras)


def slide_window(
    window: Samples | None, new: Samples, iteration: int, config: DataConfig, capacity: int
) -> Samples:
    """The window with `new` added and the oldest dropped.

    It reaches back past `window_iterations` rather than fall below `warm_up`, which would end
    training unnoticed.
    """
    joined = new if window is None else Samples.join([window, new])
    size = joined.size
    if config.window_iterations is not None:
        recent = int((joined.iterations > iteration - config.window_iterations).sum())
        size = min(size, max(recent, config.warm_up))
    return joined.rows(slice(joined.size - min(size, capacity), None))


def window_capacity(config: DataConfig, spec: ModelSpec, extras: bool = False) -> int:
    """The most samples in the window. Refuses settings under which training could not go on."""
    sample_bytes = 4 * (math.prod(spec.observation_shape) + spec.value_size + 2)
    sample_bytes += 5 * spec.num_actions
    if extras:
        sample_bytes += 4 * (spec.value_size + 1 + spec.num_actions)
    fitting = int(config.window_mb * 2**20 // sample_bytes)
    needed = config.window_samples or config.warm_up
    if needed > fitting:
        raise ValueError(
            f"{needed:,} samples of this game take {needed * sample_bytes / 2**20:,.1f} MB; "
            f"raise data.window_mb from {config.window_mb:g}"
        )
    return config.window_samples or fitting


def _distinct_rows(*columns: Tensor) -> tuple[Tensor, Tensor]:
    """The first row of each distinct value, and each row's index among those.

    `np.unique` gives the same, but makes three more copies of the rows.
    """
    table = np.hstack([part.flatten(1).contiguous().numpy().view(np.uint8) for part in columns])
    keys = table.view(f"V{table.shape[1]}").ravel()
    order = keys.argsort(kind="stable")
    keys.sort()
    is_new = np.concatenate([[True], keys[1:] != keys[:-1]])
    inverse = np.empty_like(order)
    inverse[order] = is_new.cumsum() - 1
    return torch.from_numpy(order[is_new]), torch.from_numpy(inverse)
