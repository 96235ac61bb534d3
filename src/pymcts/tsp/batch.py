"""Instances of one size that are solved together, and the best tour seen of each."""

from collections.abc import Sequence

import numpy as np
import torch

from pymcts.tsp.deadline import NEVER, Deadline
from pymcts.tsp.network import Encoding, Policy
from pymcts.tsp.problem import Problem, on_plane

# Pairs of cities in one call of the encoder, which no deadline can interrupt.
PAIRS_AT_ONCE = 200_000


class Batch:
    """Encodes each instance once for each of its `forms`; view i shows instance i // forms."""

    def __init__(
        self, problems: Sequence[Problem], policy: Policy, forms: int, deadline: Deadline = NEVER
    ) -> None:
        deadline.check()
        self.forms, self.views, self.cities = forms, forms * len(problems), len(problems[0])
        self.distances = np.stack([problem.distances() for problem in problems])
        points = np.concatenate([augment(unit_square(on_plane(p)))[:forms] for p in problems])
        cities = torch.from_numpy(points).float().to(policy.device)
        pieces = []
        for views in torch.split(cities, max(1, PAIRS_AT_ONCE // self.cities**2)):
            deadline.check()
            pieces.append(policy(views).checked())
        self.encoding = Encoding.join(pieces, deadline)
        self.best_tours = np.zeros((len(problems), self.cities), dtype=np.int64)
        self.best_lengths = np.full(len(problems), np.inf)

    def record(self, views: np.ndarray, tours: np.ndarray) -> np.ndarray:
        """Measures tours [rows, cities] in their instances' own metrics, and keeps the best."""
        instances = views // self.forms
        edges = self.distances[instances[:, None], tours, np.roll(tours, -1, axis=1)]
        lengths: np.ndarray = edges.sum(1)
        better = np.flatnonzero(lengths < self.best_lengths[instances])
        for row in better[np.argsort(-lengths[better], kind="stable")]:
            self.best_tours[instances[row]] = tours[row]
            self.best_lengths[instances[row]] = lengths[row]
        return lengths


def unit_square(points: np.ndarray) -> np.ndarray:
    """Centres the points in the square that the policy was trained on, keeping their shape."""
    low, high = points.min(0), points.max(0)
    # So many uniform points span this much of it on average.
    span = (len(points) - 1) / (len(points) + 1)
    return np.asarray((points - (low + high) / 2) / ((high - low).max() or 1) * span + 0.5)


def augment(points: np.ndarray) -> np.ndarray:
    """The square's eight symmetries, [8, cities, 2], the identity first."""
    return np.stack([
        np.stack([1 - a if flip_a else a, 1 - b if flip_b else b], axis=-1)
        for a, b in (points.T, points.T[::-1])
        for flip_b in (False, True)
        for flip_a in (False, True)
    ])  # fmt: skip
