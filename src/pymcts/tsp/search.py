"""Tree search over the policy, with one tree for each view of each instance.

The policy gives a leaf's priors. Its value is the length of the tour that completes it greedily.
"""

import math
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymcts import _core
from pymcts.games.native import NativeGame
from pymcts.nn.devices import send
from pymcts.search import MCTS, PUCT, SearchConfig
from pymcts.search.settings import core_rule
from pymcts.tsp.decoding import NEVER, Batch, Deadline
from pymcts.tsp.network import Encoding, pick

# Pending leaves over all trees. Few leaves need a rollout, so a batch of rollouts takes this many.
LEAVES = 1024
MIN_LEAVES = 32  # in one tree
MEMORY_MB = 2048  # over all trees
PRIOR_TEMPERATURE = 1.5
START_TEMPERATURE = 0.01  # A greedy tour this much longer divides its start's prior by e.


def search(batch: Batch, starts: np.ndarray, lengths: np.ndarray, simulations: int) -> None:
    """Improves on the greedy tours from `starts`. The batch records every tour that is built."""
    evaluator = Completions(batch, starts, lengths)
    game = tsp_game(batch.distances / evaluator.unit[:, None, None], batch.forms)
    roots = [game.next_state(game.initial_state(), view) for view in range(batch.views)]
    seconds = batch.deadline.check()
    leaves = max(MIN_LEAVES, LEAVES // batch.views)
    config = SearchConfig(
        -(-simulations // batch.forms),
        rule=Maximum(),
        leaves=leaves,
        seconds=seconds if math.isfinite(seconds) else None,
        memory_mb=MEMORY_MB / batch.views,
        cache_mb=0,  # no two leaves are the same
    )
    # One thread: the time goes to torch's overhead, and a second thread only waits for the GIL.
    mcts = MCTS(game, evaluator, config, batch_size=leaves * batch.views, threads=1, seed=0)
    mcts.search_many(roots)


@dataclass(frozen=True)
class Maximum(PUCT):
    """Backs up the best return, not the mean: src/cpp/search/rules/maximum.h."""

    c: float = 1.0
    fpu: float = 0.1
    width: float = 0.02
    """A tour that is longer by this share than the best below its parent has the lowest Q."""


@core_rule.register
def _maximum(rule: Maximum) -> _core.Maximum:
    core = _core.Maximum()
    core.c, core.width, core.fpu = rule.c, rule.width, rule.fpu
    return core


def tsp_game(distances: np.ndarray, forms: int) -> NativeGame:
    """The game of src/cpp/games/tsp.cpp, for distances [instances, from, to]."""
    instances, cities, _ = distances.shape
    options = {
        "cities": str(cities),
        "instances": str(instances),
        "forms": str(forms),
        "distances": distances.astype(">f4").tobytes().hex(),
    }
    return NativeGame("tsp", _core.tsp_table(cities), options, (tsp_game, (distances, forms)))


class PartialTours(NamedTuple):
    views: np.ndarray  # [rows]: indices into an encoding
    placed: np.ndarray  # [rows]: how many cities the tour has so far, from 1 to cities - 1
    order: np.ndarray  # [rows, cities]: the placed cities, then the others

    def select(self, rows: np.ndarray) -> "PartialTours":
        return PartialTours(*(part[rows] for part in self))


class Completions:
    """The evaluator. A value is -length / `unit`, the best length before the search, so about -1.

    A leaf's greedy child is completed to the same tour as the leaf, so its value is remembered.
    Only a leaf that departs from every earlier tour costs a rollout.
    """

    def __init__(self, batch: Batch, starts: np.ndarray, lengths: np.ndarray) -> None:
        """`lengths` are those of the greedy tours from `starts`, [views, starts]."""
        self.batch = batch
        self.unit = np.where(batch.best_lengths > 0, batch.best_lengths, 1)
        # A partial tour's key is a random linear function of its view and cities, modulo 2**64.
        self._weights = np.random.default_rng(0).integers(2**63, size=batch.cities + 1) * 2 + 1

        views = np.arange(batch.views)[:, None]
        values = self._value(views, lengths)
        keys = views * self._weights[-1] + (starts + 1) * self._weights[0]
        self._known = dict(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))
        self._root_values = values.max(1)
        self._root_logits = np.full((batch.views, batch.cities), -1e9)
        self._root_logits[:, starts] = (values - self._root_values[:, None]) / START_TEMPERATURE

    def __call__(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = observations.astype(np.int64)
        leaves = PartialTours(views=rows[:, 0], placed=rows[:, 1], order=rows[:, 2:])
        logits, values = self._root_logits[leaves.views], self._root_values[leaves.views]
        if len(begun := np.flatnonzero(leaves.placed)):
            logits[begun], values[begun] = self._evaluate(leaves.select(begun))
        return logits.astype(np.float32), values.astype(np.float32)

    def _evaluate(self, leaves: PartialTours) -> tuple[np.ndarray, np.ndarray]:
        views, placed, order = leaves
        in_tour = np.arange(self.batch.cities) < placed[:, None]
        keys = views * self._weights[-1] + ((order + 1) * in_tour) @ self._weights[:-1]
        values = np.fromiter(map(self._known.pop, keys.tolist(), repeat(np.nan)), float)
        new = np.isnan(values)
        steps = np.where(new, self.batch.cities - placed, 0)
        logits, tours = complete(self.batch.encoding, leaves, steps, self.batch.deadline)
        values[new] = self._value(views[new], self.batch.record(views[new], tours[new]))
        greedy_children = keys + (logits.argmax(1) + 1) * self._weights[placed]
        self._known.update(zip(greedy_children.tolist(), values.tolist(), strict=True))
        return logits / PRIOR_TEMPERATURE, values

    def _value(self, views: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return np.asarray(-lengths / self.unit[views // self.batch.forms])


@torch.inference_mode()
def complete(
    encoding: Encoding, partial: PartialTours, steps: np.ndarray, deadline: Deadline = NEVER
) -> tuple[np.ndarray, np.ndarray]:
    """Extends each partial tour greedily by its number of `steps`, which may be 0.

    Returns the logits of the first of those steps, and `order` with the chosen cities written in.
    """
    cities = partial.order.shape[1]
    rows, columns = _grid(partial.views, steps, len(encoding.first))
    grid, left = partial.select(rows), np.zeros_like(rows)
    left[partial.views, columns] = steps
    # Rows with the most steps come first, so the grid narrows as the others finish.
    widths = (left.max(0) > np.arange(steps.max())[:, None]).sum(1).tolist()

    start, current, mask = (send(part, encoding.first.device) for part in _decoder_inputs(grid))
    (first,) = pick(start, encoding.first)
    deadline.check()
    logits = next_logits = encoding.logits(first, current, mask)
    chosen = current.new_zeros(*rows.shape, cities)
    for step, width in enumerate(widths):
        if step:
            deadline.check()
            logits = encoding.logits(first[:, :width], current[:, :width], mask[:, :width])
        chosen[:, :width, step] = current = logits[:, :width].max(-1).indices
        mask[:, :width].scatter_(2, current[..., None], -torch.inf)

    offsets = np.arange(cities) - partial.placed[:, None]
    added = chosen.cpu().numpy()[partial.views[:, None], columns[:, None], offsets]
    order = np.where((offsets >= 0) & (offsets < steps[:, None]), added, partial.order)
    return next_logits.cpu().numpy()[partial.views, columns], order


def _grid(views: np.ndarray, steps: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Arranges the rows in a grid [views, columns], so that those of a view share its keys.

    Returns the row in each cell, which is row 0 where a cell is unused, and each row's column.
    """
    ranked = np.lexsort((-steps, views))
    columns = np.empty_like(ranked)
    columns[ranked] = np.arange(len(views)) - np.searchsorted(views[ranked], views[ranked])
    rows = np.zeros((count, columns.max() + 1), dtype=np.int64)
    rows[views, columns] = np.arange(len(views))
    return rows, columns


def _decoder_inputs(partial: PartialTours) -> tuple[Tensor, Tensor, Tensor]:
    order, placed = torch.from_numpy(partial.order), torch.from_numpy(partial.placed)[..., None]
    by_position = torch.where(torch.arange(order.shape[-1]) < placed, -torch.inf, 0.0)
    mask = torch.empty_like(by_position).scatter_(-1, order, by_position)
    return order[..., 0], order.gather(-1, placed - 1)[..., 0], mask
