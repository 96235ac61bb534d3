"""An instance: cities, and the metric that measures tours of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pymcts.tsp.metrics import METRICS, SPHERICAL, TSPLIB_METRICS, flatten_globe, radians

MAX_CITIES = 1000
MAX_COORDINATE = 1e100  # squares stay finite


class Problem:
    """`coordinates` are [cities, 2]: x and y, or latitude and longitude on the globe.

    `metric` is "euclidean", "great-circle" (degrees in, km out), or TSPLIB's "EUC_2D", "CEIL_2D",
    "ATT" or "GEO". `labels` name the cities, and `numbers` stand for them in a .tour file.
    """

    def __init__(
        self,
        coordinates: ArrayLike,
        metric: str = "euclidean",
        *,
        name: str = "tsp",
        labels: Sequence[str] | None = None,
        numbers: Sequence[int] | None = None,
    ) -> None:
        if metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}")
        self.coordinates = _checked(coordinates)
        self.metric, self.name = metric, name
        self.numbers = list(range(1, len(self) + 1) if numbers is None else numbers)
        self.labels = [str(label) for label in (self.numbers if labels is None else labels)]
        if not len(self) == len(self.labels) == len(self.numbers) == len(set(self.numbers)):
            raise ValueError(f"each of the {len(self)} cities needs a label and its own number")
        if metric == "great-circle" and np.abs(self.coordinates[:, 0]).max() > 90:
            raise ValueError("latitudes, in the first column, must be from -90 to 90")

    def __len__(self) -> int:
        return len(self.coordinates)

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {len(self)} cities, {self.metric}>"

    def length(self, tour: ArrayLike) -> float:
        """The closed length of a tour of indices from 0; an int in TSPLIB's metrics."""
        order = np.asarray(tour)
        if order.ndim != 1 or order.dtype.kind not in "iu" or sorted(order) != [*range(len(self))]:
            raise ValueError(f"a tour must hold each index from 0 to {len(self) - 1} once")
        stops = self.coordinates[order]
        edges = METRICS[self.metric](stops, np.roll(stops, -1, axis=0))
        total = edges.sum() if len(self) > 1 else 0  # GEO puts a city 1 km from itself
        return int(total) if self.metric in TSPLIB_METRICS else float(total)

    def distances(self) -> np.ndarray:
        """[from, to]"""
        return METRICS[self.metric](self.coordinates[:, None], self.coordinates[None])


def on_plane(problem: Problem) -> np.ndarray:
    """The cities as points [cities, 2] whose Euclidean distances approximate the metric."""
    if problem.metric in SPHERICAL:
        return flatten_globe(radians(problem.coordinates, problem.metric))
    return problem.coordinates


def _checked(coordinates: ArrayLike) -> np.ndarray:
    array = np.asarray(coordinates)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"coordinates must be real numbers, not {array.dtype}")
    if array.ndim != 2 or array.shape[1] != 2 or not len(array):
        raise ValueError(f"coordinates must be [cities, 2] with a city or more, not {array.shape}")
    if len(array) > MAX_CITIES:
        raise ValueError(f"{len(array):,} cities are more than the limit of {MAX_CITIES:,}")
    array = array.astype(np.float64)
    for city in np.flatnonzero(~(np.abs(array) <= MAX_COORDINATE).all(1))[:1]:
        raise ValueError(
            f"city {city} is at {array[city].tolist()}; coordinates must be finite, "
            f"and within {MAX_COORDINATE:g}"
        )
    array.flags.writeable = False
    return array
