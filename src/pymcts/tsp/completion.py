"""Greedy completion of partial tours that differ in their view and in their length."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymcts.tsp.network import Encoding, pick


class PartialTours(NamedTuple):
    views: np.ndarray  # [rows]: indices into an encoding
    placed: np.ndarray  # [rows]: from 1 to cities - 1
    order: np.ndarray  # [rows, cities]: the placed cities, then the others

    def select(self, rows: np.ndarray) -> "PartialTours":
        return PartialTours(*(part[rows] for part in self))


@torch.inference_mode()
def complete(
    encoding: Encoding, partial: PartialTours, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Adds `steps` greedy cities to each row, where 0 asks for the logits only.

    Returns the logits of the next city, and `order` with those steps written in.
    """
    cities = partial.order.shape[1]
    rows, slots = _grid(partial.views, steps, len(encoding.first))
    grid, left = partial.select(rows), np.zeros_like(rows)
    left[partial.views, slots] = steps
    # Rows with the most steps come first, so the grid narrows as the others finish.
    widths = (left.max(0) > np.arange(steps.max())[:, None]).sum(1).tolist()

    start, current, mask = (part.to(encoding.first.device) for part in _decoder_inputs(grid))
    (first,) = pick(start, encoding.first)
    logits = next_logits = encoding.logits(first, current, mask)
    chosen = current.new_zeros(*rows.shape, cities)
    for step, width in enumerate(widths):
        if step:
            logits = encoding.logits(first[:, :width], current[:, :width], mask[:, :width])
        chosen[:, :width, step] = current = logits[:, :width].max(-1).indices
        mask[:, :width].scatter_(2, current[..., None], -torch.inf)

    offsets = np.arange(cities) - partial.placed[:, None]
    added = chosen.cpu().numpy()[partial.views[:, None], slots[:, None], offsets]
    order = np.where((offsets >= 0) & (offsets < steps[:, None]), added, partial.order)
    return next_logits.cpu().numpy()[partial.views, slots], order


def _grid(views: np.ndarray, steps: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lays rows out as [view, slot], for attention to share each view's keys. Row 0 fills gaps.

    Returns the row in each cell, and the slot of each row.
    """
    ranked = np.lexsort((-steps, views))
    slots = np.empty_like(ranked)
    slots[ranked] = np.arange(len(views)) - np.searchsorted(views[ranked], views[ranked])
    rows = np.zeros((count, slots.max() + 1), dtype=np.int64)
    rows[views, slots] = np.arange(len(views))
    return rows, slots


def _decoder_inputs(partial: PartialTours) -> tuple[Tensor, Tensor, Tensor]:
    order, placed = torch.from_numpy(partial.order), torch.from_numpy(partial.placed)[..., None]
    by_position = torch.where(torch.arange(order.shape[-1]) < placed, -torch.inf, 0.0)
    mask = torch.empty_like(by_position).scatter_(-1, order, by_position)
    return order[..., 0], order.gather(-1, placed - 1)[..., 0], mask
