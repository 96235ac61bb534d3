"""The replay: training samples made from episodes, and the window of recent ones.

`Samples` are what a loss reads. The window holds them as `PackedSamples`, which lose nothing.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymcts.nn import Symmetries, prefixed, send
from pymcts.search import Episode
from pymcts.training.config import DataConfig, Merge, TrainConfig
from pymcts.training.packing import BLOCK_BYTES, NarrowColumns, SparseRows

_EXTRAS = "outcomes", "moves_left", "next_policies"


class Steps(NamedTuple):
    """From each sample to the next, for MuZero and reanalysis. All are floats."""

    action: Tensor
    reward: Tensor  # the mover's
    turn: Tensor  # 1 if the same seat moves next, -1 if the other does, and 0 if the game is over
    has_next: Tensor  # 0 in a game's last row. If `turn` is not 0 there, the game was cut off.

    @classmethod
    def of(cls, table: Tensor) -> "Steps":
        return cls(*table.unbind(-1))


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
    steps: Tensor  # [N, 4]: `Steps`, or no columns in a run that does not need them

    @classmethod
    def from_columns(cls, columns: Mapping[str, Tensor]) -> "Samples":
        nothing = torch.empty(len(columns["values"]), 0)
        return cls(**dict.fromkeys((*_EXTRAS, "steps"), nothing) | dict(columns))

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
        return cls(observations, legal, policies, values, iterations, *[nothing] * 4)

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

    def with_steps(self, episodes: Sequence[Episode]) -> "Samples":
        """The last value of a game that was cut off becomes what stands in for the rest of it."""
        tables, values, end = [], self.values.clone(), 0
        for episode in (each for each in episodes if len(each.plies)):
            plies, movers = episode.plies, episode.movers
            rewards = np.add.reduceat(episode.rewards, plies)[np.arange(len(plies)), movers]
            turns = np.append(np.where(np.diff(movers), -1, 1), episode.truncated)
            actions, has_next = np.take(episode.actions, plies), plies < plies[-1]
            tables.append(np.stack([actions, rewards, turns, has_next], 1))
            end += len(plies)
            values[end - 1] = float(episode.values[-1])
        steps = np.concatenate([np.zeros((0, 4)), *tables], dtype=np.float32)
        return self._replace(values=values, steps=torch.from_numpy(steps))

    @property
    def has_extras(self) -> bool:
        return self.outcomes.shape[1] > 0

    def columns(self) -> dict[str, Tensor]:
        """Those that are in use."""
        return {name: column for name, column in self._asdict().items() if column.shape[1:] != (0,)}

    @property
    def size(self) -> int:
        return len(self.values)

    def rows(self, which: Tensor | slice) -> "Samples":
        return Samples(*(column[which] for column in self))

    def to(self, device: torch.device) -> "Samples":
        return Samples(*(send(column, device) for column in self))

    def turned(self, symmetries: Symmetries, which: Tensor) -> "Samples":
        """Row i under symmetry `which[i]`."""
        following, steps = self.next_policies, self.steps
        if steps.shape[1]:
            actions = symmetries.inverse_actions[which, steps[:, 0].long()]
            steps = torch.cat([actions.unsqueeze(1), steps[:, 1:]], 1)
        return self._replace(
            steps=steps,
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


class PackedSamples(NamedTuple):
    """`Samples` in little memory: a position of chess takes about 600 bytes in place of 29,000."""

    observations: NarrowColumns
    policies: SparseRows  # Its entries are the legal moves.
    next_policies: SparseRows
    values: Tensor
    iterations: Tensor
    outcomes: Tensor
    moves_left: Tensor
    steps: Tensor

    @classmethod
    def of(cls, samples: Samples) -> "PackedSamples":
        return cls(
            NarrowColumns.of(samples.observations),
            SparseRows.of(samples.policies, samples.legal),
            SparseRows.of(samples.next_policies, samples.next_policies != 0),
            *(getattr(samples, name) for name in cls._fields[3:]),
        )

    @classmethod
    def join(cls, parts: Sequence["PackedSamples"]) -> "PackedSamples":
        observations, policies, following, *plain = zip(*parts, strict=True)
        sparse = SparseRows.join(policies), SparseRows.join(following)
        return cls(NarrowColumns.join(observations), *sparse, *map(torch.cat, plain))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "PackedSamples":
        def sparse(name: str) -> SparseRows:
            *entries, width = (tensors[f"{name}.{field}"] for field in SparseRows._fields[:4])
            return SparseRows.from_entries(entries[0], entries[1], entries[2], int(width))

        return cls(
            NarrowColumns(*(tensors[f"observations.{field}"] for field in NarrowColumns._fields)),
            sparse("policies"),
            sparse("next_policies"),
            *(tensors[name] for name in cls._fields[3:]),
        )

    def tensors(self) -> dict[str, Tensor]:
        """As a replay file of version 2 holds them."""
        tensors = prefixed("observations", self.observations._asdict())
        for name in ("policies", "next_policies"):
            fields = getattr(self, name)._asdict()
            del fields["longest"]
            tensors |= prefixed(name, fields | {"width": torch.tensor(fields["width"])})
        return tensors | {name: getattr(self, name) for name in self._fields[3:]}

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)

    @property
    def unpacked_row_bytes(self) -> int:
        floats = self.observations.widths.numel() + self.policies.width + self.next_policies.width
        floats += sum(part.shape[1] for part in (self.values, *self[5:]))
        return 4 * floats + self.policies.width + self.iterations.element_size()

    @property
    def has_extras(self) -> bool:
        return self.outcomes.shape[1] > 0

    @property
    def has_steps(self) -> bool:
        return self.steps.shape[1] > 0

    def without_extras(self) -> "PackedSamples":
        nothing = torch.empty(self.size, 0)
        following = SparseRows.of(nothing, nothing)
        return self._replace(next_policies=following, outcomes=nothing, moves_left=nothing)

    def last(self, count: int) -> "PackedSamples":
        count = min(count, self.size)
        rows = slice(self.size - count, None)
        sparse = self.policies.last(count), self.next_policies.last(count)
        return PackedSamples(self.observations.rows(rows), *sparse, *(t[rows] for t in self[3:]))

    def to(self, device: torch.device) -> "PackedSamples":
        return PackedSamples._make(part.to(device) for part in self)

    def unpacked(self, which: Tensor | None = None) -> Samples:
        """Those rows, or all."""
        which = send(torch.arange(self.size) if which is None else which, self.values.device)
        policies, legal = self.policies.unpacked(which)
        return Samples(
            observations=self.observations.rows(which).unpacked(),
            legal=legal,
            policies=policies,
            next_policies=self.next_policies.unpacked(which)[0],
            **{name: getattr(self, name)[which] for name in self._fields[3:]},
        )

    def canonical(self, symmetries: Symmetries) -> "PackedSamples":
        blocks = torch.split(torch.arange(self.size), self.rows_per_block)
        return self.join([self.of(self.unpacked(rows).canonical(symmetries)) for rows in blocks])

    @property
    def rows_per_block(self) -> int:
        """How many to unpack at once. More would not stay in a CPU's cache."""
        return min(max(BLOCK_BYTES // self.unpacked_row_bytes, 1), 4096)

    def merged(self, how: Merge) -> "PackedSamples":
        """A row for each distinct position, with the mean of the targets that `how` keeps."""
        first, position = _distinct_rows(*self.observations[1:], self.policies.padded_columns())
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
        counts = position.bincount()[:positions]

        def mean(column: Tensor) -> Tensor:
            sums = column.new_zeros(positions + 1, column.shape[1]).index_add_(0, position, column)
            return sums[:positions].div_(counts.unsqueeze(1))

        return PackedSamples(
            observations=self.observations.rows(first),
            policies=self.policies.means(position, counts),
            next_policies=self.next_policies.means(position, counts),
            values=mean(self.values),
            iterations=latest,
            outcomes=mean(self.outcomes),
            moves_left=mean(self.moves_left),
            steps=self.steps[first],
        )


def pack_episodes(
    episodes: Sequence[Episode], iteration: int, config: TrainConfig, extras: bool
) -> PackedSamples:
    """A few games at a time, since all of them as `Samples` could double the memory in use."""
    game_bytes = max(each.observations.nbytes + each.policies.nbytes for each in episodes)
    step, parts = max(BLOCK_BYTES // max(game_bytes, 1), 1), []
    for some in (episodes[at : at + step] for at in range(0, len(episodes), step)):
        samples = Samples.of(some, iteration, config.data.search_value_weight)
        if extras:
            samples = samples.with_extras(some, config.play.fast_fraction > 0)
        if config.keeps_steps:
            samples = samples.with_steps(some)
        parts.append(PackedSamples.of(samples))
    return PackedSamples.join(parts)


def slide_window(
    window: PackedSamples | None, new: PackedSamples, iteration: int, config: DataConfig
) -> PackedSamples:
    """The window with `new` added and the oldest dropped.

    It reaches back past `window_iterations` rather than fall below `warm_up`, which would end
    training unnoticed.
    """
    joined = new if window is None else PackedSamples.join([window, new])
    size = window_capacity(config, joined)
    if config.window_iterations is not None:
        recent = int((joined.iterations > iteration - config.window_iterations).sum())
        size = min(size, max(recent, config.warm_up))
    return joined.last(size)


def window_capacity(config: DataConfig, like: PackedSamples) -> int:
    """The most such samples in the window. Refuses settings under which training would end."""
    # Packing costs a little in a game where it saves nothing, and that is not held against it.
    sample_bytes = min(like.nbytes / max(like.size, 1) or 1, like.unpacked_row_bytes)
    fitting = int(config.window_mb * 2**20 // sample_bytes)
    needed = config.window_samples or config.warm_up
    if needed > fitting:
        raise ValueError(
            f"{needed:,} samples of this game take {needed * sample_bytes / 2**20:,.3g} MB; "
            f"raise data.window_mb from {config.window_mb:g}"
        )
    return config.window_samples or fitting


def _distinct_rows(*columns: Tensor) -> tuple[Tensor, Tensor]:
    """The first row of each distinct value, and each row's index among those.

    `np.unique` gives the same, but makes three more copies of the rows.
    """
    table = np.hstack([part.numpy().view(np.uint8) for part in columns if part.numel()])
    keys = table.view(f"V{table.shape[1]}").ravel()
    order = keys.argsort(kind="stable")
    keys.sort()
    is_new = np.concatenate([[True], keys[1:] != keys[:-1]])
    inverse = np.empty_like(order)
    inverse[order] = is_new.cumsum() - 1
    return torch.from_numpy(order[is_new]), torch.from_numpy(inverse)
