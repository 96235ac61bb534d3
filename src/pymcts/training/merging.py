"""One sample for each distinct position, for `data.merge`."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pymcts.training.config import Merge
from pymcts.training.samples import NO_MOVE, PARTS, PackedSamples, padded


def merged(samples: PackedSamples, how: Merge) -> PackedSamples:
    """Each position gets the mean of the targets that `how` keeps."""
    columns = samples.columns
    first, position = _distinct_rows(*(columns[name] for name in (*PARTS, "moves")))

    def largest(column: Tensor) -> Tensor:
        start = column.new_zeros(len(first))
        return start.scatter_reduce(0, position, column, "amax", include_self=False)

    latest = largest(columns["iterations"])
    kept = (columns["iterations"] == latest[position]) | (how == "average")
    if how == "latest_max":
        value = columns["values"][:, 0].masked_fill(~kept, -torch.inf)
        kept = value == largest(value)[position]
    position = position[kept]
    counts = position.bincount().unsqueeze(1)

    result = samples.rows(first).columns | {"iterations": latest}
    for name in columns.keys() & {"shares", "values", "outcomes", "moves_left"}:
        sums = torch.zeros_like(result[name]).index_add_(0, position, columns[name][kept])
        result[name] = sums / counts
    if "next_moves" in columns:  # Different moves may have followed, so their lists differ too.
        moves, shares = columns["next_moves"][kept], columns["next_shares"][kept] / counts[position]
        is_listed = moves != NO_MOVE
        places = (position.unsqueeze(1) << 16 | moves.long() & 0xFFFF)[is_listed]
        places, entry = torch.unique(places, return_inverse=True)
        sums = torch.zeros(len(places)).index_add_(0, entry, shares[is_listed])
        lengths = (places >> 16).bincount(minlength=len(first))
        result["next_moves"], result["next_shares"] = padded(lengths, places & 0xFFFF, sums)
    return replace(samples, columns=result)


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
