"""Distances between cities: TSPLIB's rounded ones, and two exact ones."""

from collections.abc import Callable

import numpy as np

EARTH_KM = 6371.0088  # the mean radius


def _squared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.square(a - b).sum(-1))


def _geo(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = radians(a, "GEO"), radians(b, "GEO")
    across = np.cos(a[..., 1] - b[..., 1])
    apart, together = np.cos(a[..., 0] - b[..., 0]), np.cos(a[..., 0] + b[..., 0])
    cosine = 0.5 * ((1 + across) * apart - (1 - across) * together)
    return np.asarray(np.floor(6378.388 * np.arccos(cosine.clip(-1, 1)) + 1))


def _great_circle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    chord = np.sqrt(_squared(_on_sphere(np.radians(a)), _on_sphere(np.radians(b))))
    return np.asarray(2 * EARTH_KM * np.arcsin(np.minimum(chord / 2, 1)))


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


def radians(coordinates: np.ndarray, metric: str) -> np.ndarray:
    if metric != "GEO":
        return np.asarray(np.radians(coordinates))
    # DDD.MM, degrees and minutes. The published optima depend on this short pi.
    degrees = np.trunc(coordinates)
    return np.asarray(3.141592 * (degrees + 5 * (coordinates - degrees) / 3) / 180)


def flatten_globe(angles: np.ndarray) -> np.ndarray:
    """A map in km, east and north, that keeps distances from the cities' centre."""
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
