"""Training samples: packed, as the engine writes them, and unpacked, as a loss reads them.

Unpacking takes only operations whose sizes are known beforehand, so it can be part of a graph.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from pymcts import _core
from pymcts.games import Game
from pymcts.nn.devices import CPU, send
from pymcts.nn.symmetry import Symmetries

Samples: TypeAlias = dict[str, Tensor]
"""Columns with a row for each of N positions.

observations   [N, *observation_shape]
legal          [N, actions], bool
policies       [N, actions]
values         [N, 1] or [N, players], starting with the mover
iterations     [N], the iteration that played it
outcomes, moves_left, next_policies   only for a user's loss; see `own_loss.Batch`
steps          only for MuZero and reanalysis; see `Steps`
"""

NO_MOVE = -1
PARTS = "bits", "bytes", "floats"
EXTRAS = "outcomes", "moves_left", "next_moves", "next_shares"
_PADDING = {"moves": NO_MOVE, "shares": 0, "next_moves": NO_MOVE, "next_shares": 0}
_BLOCK_BYTES = 2**24  # About as much is unpacked at once.


class Steps(NamedTuple):
    """From each sample to the next. All are floats."""

    action: Tensor
    reward: Tensor  # the mover's
    turn: Tensor  # 1 if the same seat moves next, -1 if the other does, and 0 if the game is over
    has_next: Tensor  # 0 in a game's last row. If `turn` is not 0 there, the game was cut off.

    @classmethod
    def of(cls, table: Tensor) -> "Steps":
        return cls(*table.unbind(-1))


@dataclass(frozen=True, eq=False)
class PackedSamples:
    """`Samples` in little memory, without loss.

    In place of the observations, `columns` has the PARTS of src/cpp/engine/packing.h. In place of
    a policy it has `moves` and their `shares`. Moves are int16, read as unsigned, and padded.
    """

    widths: NDArray[np.uint8]  # [*observation_shape]: the bits that each entry takes
    actions: int
    columns: dict[str, Tensor]

    @classmethod
    def of(cls, samples: Samples) -> Self:
        columns = dict(samples)
        widths, parts = _pack(observations := columns.pop("observations"))
        policies, legal = columns.pop("policies"), columns.pop("legal")
        columns["moves"], columns["shares"] = _listed(policies, legal)
        if (following := columns.pop("next_policies", None)) is not None:
            columns["next_moves"], columns["next_shares"] = _listed(following, following != 0)
        return cls(widths.reshape(observations.shape[1:]), legal.shape[1], columns | parts)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The parts must be on the CPU."""
        alike = [part.widened_to(*parts).columns for part in parts]
        columns = {name: torch.cat([each[name] for each in alike]) for name in alike[0]}
        return cls(np.max([part.widths for part in parts], 0), parts[0].actions, columns)

    @property
    def size(self) -> int:
        return len(self.columns["values"])

    @property
    def row_bytes(self) -> int:
        return sum(each.shape[1:].numel() * each.itemsize for each in self.columns.values())

    @property
    def unpacked_row_bytes(self) -> int:
        return 4 * self.widths.size + 5 * self.actions

    def rows(self, which: Tensor | slice) -> Self:
        return replace(self, columns={name: each[which] for name, each in self.columns.items()})

    def last(self, count: int) -> Self:
        return self.rows(slice(max(self.size - count, 0), None))

    def blocks(self) -> Iterator[Self]:
        """At least one, and each small enough to unpack."""
        step = max(_BLOCK_BYTES // self.unpacked_row_bytes, 1)
        return (self.rows(slice(at, at + step)) for at in range(0, self.size or 1, step))

    def to(self, device: torch.device) -> Self:
        return replace(self, columns={name: send(x, device) for name, x in self.columns.items()})

    def could_hold(self, other: Self) -> bool:
        pairs = (
            (self.columns[name], other.columns[name]) for name in _PADDING.keys() & self.columns
        )
        is_long_enough = all(ours.shape[1] >= theirs.shape[1] for ours, theirs in pairs)
        return is_long_enough and bool((self.widths >= other.widths).all())

    def widened_to(self, *others: Self) -> Self:
        """These rows, in a layout that could also hold those of `others`. It may be itself."""
        changes = {}
        for name in _PADDING.keys() & self.columns.keys():
            column, longest = self.columns[name], max(x.columns[name].shape[1] for x in others)
            if longest > column.shape[1]:
                changes[name] = F.pad(column, (0, longest - column.shape[1]), value=_PADDING[name])
        widths = np.max([each.widths for each in (self, *others)], 0)
        if (widths > self.widths).any():
            packed = [_pack(each.unpacked()["observations"], widths)[1] for each in self.blocks()]
            changes |= {name: torch.cat([each[name] for each in packed]) for name in PARTS}
        return replace(self, widths=widths, columns=self.columns | changes) if changes else self

    def unpacked(self, which: Tensor | None = None) -> Samples:
        """Those rows, or all."""
        samples = {
            name: column if which is None else column.index_select(0, which)
            for name, column in self.columns.items()
            if column.shape[1:] != (0,)
        }
        bits_of_byte, order, bit_count = self._decoding
        parts = [samples.pop(name) for name in PARTS if name in samples]
        if bit_count:
            parts[0] = F.embedding(parts[0].int(), bits_of_byte).flatten(1)[:, :bit_count]
        flat = torch.cat([part.float() for part in parts], 1)
        flat = flat if order is None else flat.index_select(1, order)
        samples["observations"] = flat.view(-1, *self.widths.shape)
        table = self._by_action(samples.pop("moves"), samples.pop("shares"))
        samples["legal"], samples["policies"] = table >= 0, table.clamp(min=0)
        if "next_moves" in samples:
            table = self._by_action(samples.pop("next_moves"), samples.pop("next_shares"))
            samples["next_policies"] = table.clamp(min=0)
        return samples

    def canonical(self, symmetries: Symmetries) -> Self:
        """Each position in its largest form, which is all that a net sees under SLAP."""
        parts = []
        for samples in (block.unpacked() for block in self.blocks()):
            _, giving = symmetries.canonical(samples["observations"])
            parts.append(self.of(turned(samples, symmetries, giving.byte().argmax(1))))
        return self.join(parts)

    def _by_action(self, moves: Tensor, shares: Tensor) -> Tensor:
        """-1 for a move that is not listed. The padding goes to a spare column."""
        table = shares.new_full((len(moves), self.actions + 1), -1)
        places = (moves.long() & 0xFFFF).clamp_(max=self.actions)
        return table.scatter_(1, places, shares)[:, :-1]

    @cached_property
    def _decoding(self) -> tuple[Tensor, Tensor | None, int]:
        """The bits of each byte, the place of each entry among the PARTS, and the count of bits."""
        device, widths = self.columns["values"].device, self.widths.ravel()
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little")
        order = torch.from_numpy(widths.argsort(kind="stable").argsort())
        is_in_order = (widths[:-1] <= widths[1:]).all()
        bits_of_byte = send(torch.from_numpy(bits).float(), device)
        return bits_of_byte, None if is_in_order else send(order, device), int((widths == 1).sum())


@dataclass(frozen=True)
class Targets:
    """Which of the engine's columns a run keeps, and how it makes its value targets of them."""

    search_weight: float = 0
    """The share of the search's value in the target. The rest is the game's return."""
    extras: bool = False
    steps: bool = False
    canonical: bool = False
    has_fast_moves: bool = False

    def samples(self, arrays: Mapping[str, Any], game: Game, iteration: int) -> PackedSamples:
        """`arrays` are those of `play_range`."""
        widths, *parts = arrays["observations"]
        named = {**arrays, **dict(zip(PARTS, parts, strict=True))}.items()
        given = {name: torch.from_numpy(x) for name, x in named if isinstance(x, np.ndarray)}
        columns = {name: given[name] for name in (*PARTS, "moves", "shares")}
        outcomes, gaps = given["outcomes"], given["gaps"]
        columns["values"] = torch.lerp(outcomes, given["search_values"], self.search_weight)
        columns["iterations"] = torch.full([len(gaps)], iteration)
        if self.steps:  # The last value of a game that was cut off stands in for the rest of it.
            columns["steps"] = given["steps"]
            columns["values"] = torch.where(gaps > 0, columns["values"], outcomes)
        if self.extras:
            # Without fast moves, only chance acts between two samples of a game. With them, a
            # longer gap may hide a move, and then the next sample is not the next policy.
            has_next = gaps == 1 if self.has_fast_moves else gaps > 0
            columns["outcomes"], columns["moves_left"] = outcomes, given["moves_left"]
            columns["next_moves"] = given["moves"].roll(-1, 0).masked_fill(~has_next, NO_MOVE)
            columns["next_shares"] = given["shares"].roll(-1, 0) * has_next
        samples = PackedSamples(widths.reshape(game.observation_shape), game.num_actions, columns)
        return samples.canonical(Symmetries.of(game)) if self.canonical else samples


def turned(samples: Samples, symmetries: Symmetries, which: Tensor) -> Samples:
    """Row i under symmetry `which[i]`."""
    changes = {"observations": symmetries.turn_observations(samples["observations"], which)}
    for name in samples.keys() & {"legal", "policies", "next_policies"}:
        changes[name] = symmetries.turn_actions(samples[name], which)
    if (steps := samples.get("steps")) is not None:
        actions = symmetries.inverse_actions[which, steps[:, 0].long()]
        changes["steps"] = torch.cat([actions.unsqueeze(1), steps[:, 1:]], 1)
    return samples | changes


def padded(counts: Tensor, moves: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Padded tables, from flat lists of moves and shares of which row i has `counts[i]`."""
    is_listed = torch.arange(int(counts.numpy().max(initial=1))) < counts.unsqueeze(1)
    table = torch.full(is_listed.shape, NO_MOVE, dtype=torch.int16)
    table.masked_scatter_(is_listed, moves.to(torch.int16))
    return table, torch.zeros(is_listed.shape).masked_scatter_(is_listed, shares)


def _listed(table: Tensor, is_listed: Tensor) -> tuple[Tensor, Tensor]:
    return padded(is_listed.sum(1), is_listed.nonzero()[:, 1], table[is_listed])


def _pack(
    observations: Tensor, least_widths: NDArray[np.uint8] | None = None
) -> tuple[NDArray[np.uint8], dict[str, Tensor]]:
    flat = observations.flatten(1).to(CPU).numpy()
    least = np.ones(flat.shape[1], np.uint8) if least_widths is None else least_widths
    widths, *parts = _core.pack_rows(flat, least)
    return widths, dict(zip(PARTS, map(torch.from_numpy, parts), strict=True))
