"""The travelling salesman as a problem for `pymcts.solve`: its game, and its evaluator.

The policy gives a leaf's priors. Its value is the length of the tour that completes it greedily.
"""

import math
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymcts import _core
from pymcts.games.native import NativeGame
from pymcts.nn.devices import send
from pymcts.solving import solve
from pymcts.solving.completion import Completed, Completer
from pymcts.tsp.decoding import NEVER, Batch, Deadline
from pymcts.tsp.network import Encoding, pick

LEAVES = 512  # Few leaves need a rollout, so a batch of rollouts takes this many.
PRIOR_TEMPERATURE = 1.5
START_TEMPERATURE = 0.01  # A greedy tour this much longer divides its start's prior by e.


def search(batch: Batch, starts: np.ndarray, lengths: np.ndarray, simulations: int) -> None:
    """Improves on the greedy tours from `starts`, whose `lengths` are [views, starts]."""
    instances = len(batch.distances)
    for instance in range(instances):
        seconds = batch.deadline.check() / (instances - instance)
        evaluator = Completions(batch, instance, starts, lengths, Deadline.after(seconds))
        found = solve(
            tsp_game(batch.distances[instance] / evaluator.unit, batch.forms),
            evaluator,
            simulations=simulations,
            seconds=seconds if math.isfinite(seconds) else None,
            runners_up=0,
            batch_size=LEAVES,
            threads=1,  # The time goes to torch's overhead, and a second only waits for the GIL.
            seed=0,
        )
        if found.interrupted:
            raise KeyboardInterrupt
        batch.record(np.array([instance * batch.forms]), np.array([found.actions[1:]]))


def tsp_game(distances: np.ndarray, views: int) -> NativeGame:
    """The game of src/cpp/games/tsp.cpp, for distances [from, to]."""
    options = {
        "cities": str(len(distances)),
        "views": str(views),
        "distances": distances.astype(">f4").tobytes().hex(),
    }
    return NativeGame(
        "tsp", _core.tsp_table(len(distances)), options, (tsp_game, (distances, views))
    )


class PartialTours(NamedTuple):
    views: np.ndarray  # [rows]: indices into an encoding
    placed: np.ndarray  # [rows]: how many cities the tour has so far, from 1 to cities - 1
    order: np.ndarray  # [rows, cities]: the placed cities, then the others

    def select(self, rows: np.ndarray) -> "PartialTours":
        return PartialTours(*(part[rows] for part in self))


class Completions(Completer):
    """For one instance. A value is -length / `unit`, the best length before the search.

    A leaf's greedy child is completed to the same tour as the leaf, so its value is remembered.
    Only a leaf that departs from every earlier tour costs a rollout.
    """

    def __init__(
        self,
        batch: Batch,
        instance: int,
        starts: np.ndarray,
        lengths: np.ndarray,
        deadline: Deadline,
    ) -> None:
        """`lengths` are those of the batch's greedy tours from `starts`, [views, starts]."""
        own, cities = slice(instance * batch.forms, (instance + 1) * batch.forms), batch.cities
        self.unit = batch.best_lengths[instance] or 1
        self._batch, self._instance, self._deadline = batch, instance, deadline
        self._encoding = Encoding._make(part[own] for part in batch.encoding)
        # A partial tour's key is a random linear function of its view and cities, modulo 2**64.
        self._weights = np.random.default_rng(0).integers(2**63, size=cities + 1) * 2 + 1

        values = -lengths[own] / self.unit
        keys = np.arange(batch.forms)[:, None] * self._weights[-1] + (starts + 1) * self._weights[0]
        self._known = dict(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))
        # For the empty tour of each view, and in the last row for the choice of a view.
        self._first_values = np.append(values.max(1), values.max())
        self._first_logits = np.full((batch.forms + 1, max(cities, batch.forms)), -1e9)
        self._first_logits[:-1, starts] = (values - values.max(1)[:, None]) / START_TEMPERATURE
        self._first_logits[-1, : batch.forms] = 0

    def __call__(self, observations: np.ndarray) -> Completed:
        rows = observations.astype(np.int64)
        leaves = PartialTours(views=rows[:, 0], placed=rows[:, 1], order=rows[:, 2:])
        logits, values = self._first_logits[leaves.views], self._first_values[leaves.views]
        if len(begun := np.flatnonzero(leaves.placed)):
            found = self._evaluate(leaves.select(begun))
            logits[begun, : self._batch.cities], values[begun], tours, totals = found
        else:  # The search begins, and the tour to beat is its first solution.
            tours = self._batch.best_tours[[self._instance]]
            totals = self._total(tours)
        solutions = np.pad(tours, ((0, 0), (1, 0)))  # A tour is as long in view 0 as in its own.
        return Completed(logits.astype(np.float32), values.astype(np.float32), solutions, totals)

    def _evaluate(self, leaves: PartialTours) -> tuple[np.ndarray, ...]:
        """Their logits and values, and then the new tours with theirs."""
        views, placed, order = leaves
        in_tour = np.arange(self._batch.cities) < placed[:, None]
        keys = views * self._weights[-1] + ((order + 1) * in_tour) @ self._weights[:-1]
        values = np.fromiter(map(self._known.pop, keys.tolist(), repeat(np.nan)), float)
        new = np.isnan(values)
        steps = np.where(new, self._batch.cities - placed, 0)
        logits, tours = complete(self._encoding, leaves, steps, self._deadline)
        values[new] = self._total(tours[new])
        greedy_children = keys + (logits.argmax(1) + 1) * self._weights[placed]
        self._known.update(zip(greedy_children.tolist(), values.tolist(), strict=True))
        return logits / PRIOR_TEMPERATURE, values, tours[new], values[new]

    def _total(self, tours: np.ndarray) -> np.ndarray:
        return np.asarray(-self._batch.lengths(self._instance, tours) / self.unit)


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
