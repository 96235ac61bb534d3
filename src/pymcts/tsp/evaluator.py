"""The search's evaluator: priors from the policy, and values from greedy completion."""

from itertools import repeat

import numpy as np

from pymcts.tsp.batch import Batch
from pymcts.tsp.completion import PartialTours, complete

PRIOR_TEMPERATURE = 1.5
START_TEMPERATURE = 0.01  # A start whose greedy tour is longer by this share is e times rarer.


class Completions:
    """Values are minus a tour's length over its instance's `unit`, so they lie close to -1.

    A leaf's greedy child has the same completion. Its value is remembered, so only a leaf that
    departs from every earlier tour costs a rollout.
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
        logits, tours = complete(self.batch.encoding, leaves, steps)
        values[new] = self._value(views[new], self.batch.record(views[new], tours[new]))
        greedy_children = keys + (logits.argmax(1) + 1) * self._weights[placed]
        self._known.update(zip(greedy_children.tolist(), values.tolist(), strict=True))
        return logits / PRIOR_TEMPERATURE, values

    def _value(self, views: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return np.asarray(-lengths / self.unit[views // self.batch.forms])
