"""An instance of the problem: its cities, the distances between them, and a picture of a tour."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pymcts._support.files import save_figure

MAX_CITIES = 1000
MAX_COORDINATE = 1e100  # Its square is still finite.
MAX_LABELS = 60  # A plot of more cities does not name them.
EARTH_KM = 6371.0088  # the mean radius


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
        """The matrix of all distances, [from, to]."""
        return METRICS[self.metric](self.coordinates[:, None], self.coordinates[None])


def plot_tour(path: str | os.PathLike[str], problem: Problem, tour: ArrayLike) -> None:
    """Draws a tour into an image file, whose suffix gives the format."""
    from matplotlib.figure import Figure  # Slow to import, and needed only here.

    length, order, points = problem.length(tour), np.asarray(tour), on_plane(problem)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.add_subplot()
    axes.plot(*points[np.append(order, order[0])].T, "o-", markersize=3.5, linewidth=1.2)
    axes.plot(*points[order[0]], "s", color="tab:red")
    if len(problem) <= MAX_LABELS:
        for label, point in zip(problem.labels, points, strict=True):
            axes.annotate(
                label[:24], point, (4, 4), textcoords="offset points", size=8, parse_math=False
            )
    axes.set_title(
        f"{problem.name}: {len(problem)} cities, length {length:,.10g}", parse_math=False
    )
    axes.set_aspect("equal", adjustable="datalim")
    if problem.metric in SPHERICAL:
        axes.set(xlabel="km east", ylabel="km north")
    save_figure(figure, Path(path))


def on_plane(problem: Problem) -> np.ndarray:
    """The cities as points [cities, 2] whose Euclidean distances approximate the metric."""
    if problem.metric == "great-circle":
        return _flatten_globe(np.radians(problem.coordinates))
    if problem.metric == "GEO":
        return _flatten_globe(_geo_radians(problem.coordinates))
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
    if not (in_range := (np.abs(array) <= MAX_COORDINATE).all(1)).all():
        city = in_range.argmin()
        raise ValueError(
            f"city {city} is at {array[city].tolist()}; coordinates must be finite, "
            f"and within {MAX_COORDINATE:g}"
        )
    array.flags.writeable = False
    return array


def _squared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.square(a - b).sum(-1))


def _great_circle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    chord = np.sqrt(_squared(_on_sphere(np.radians(a)), _on_sphere(np.radians(b))))
    return np.asarray(2 * EARTH_KM * np.arcsin(np.minimum(chord / 2, 1)))


def _geo(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = _geo_radians(a), _geo_radians(b)
    across = np.cos(a[..., 1] - b[..., 1])
    apart, together = np.cos(a[..., 0] - b[..., 0]), np.cos(a[..., 0] + b[..., 0])
    cosine = 0.5 * ((1 + across) * apart - (1 - across) * together)
    return np.asarray(np.floor(6378.388 * np.arccos(cosine.clip(-1, 1)) + 1))


# Each takes two arrays [..., 2]. Capitals mark TSPLIB's, whose distances are whole numbers.
METRICS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "euclidean": lambda a, b: np.sqrt(_squared(a, b)),
    "great-circle": _great_circle,
    "EUC_2D": lambda a, b: np.floor(np.sqrt(_squared(a, b)) + 0.5),  # halves go up, not to even
    "CEIL_2D": lambda a, b: np.ceil(np.sqrt(_squared(a, b))),
    "ATT": lambda a, b: np.ceil(np.sqrt(_squared(a, b) / 10)),
    "GEO": _geo,
}
TSPLIB_METRICS = tuple(name for name in METRICS if name.isupper())
SPHERICAL = ("great-circle", "GEO")  # their coordinates are latitude, then longitude


def _geo_radians(coordinates: np.ndarray) -> np.ndarray:
    """From DDD.MM, degrees and minutes. TSPLIB's published optima depend on this short pi."""
    degrees = np.trunc(coordinates)
    return np.asarray(3.141592 * (degrees + 5 * (coordinates - degrees) / 3) / 180)


def _flatten_globe(angles: np.ndarray) -> np.ndarray:
    """An azimuthal equidistant map around the cities' centre, in km east and km north."""
    points = _on_sphere(angles)
    x, y, z = points.mean(0)
    latitude, longitude = np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)
    east, north, up = _on_sphere(
        np.array(
            [[0, longitude + np.pi / 2], [latitude + np.pi / 2, longitude], [latitude, longitude]]
        )
    )
    distance = EARTH_KM * np.arccos((points @ up).clip(-1, 1))
    bearing = np.arctan2(points @ north, points @ east)
    return np.stack([distance * np.cos(bearing), distance * np.sin(bearing)], axis=-1)


def _on_sphere(angles: np.ndarray) -> np.ndarray:
    latitude, longitude = angles[..., 0], angles[..., 1]
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=-1)
