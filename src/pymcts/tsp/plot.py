"""A picture of a tour."""

import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pymcts._support.files import save_figure
from pymcts.tsp.metrics import SPHERICAL
from pymcts.tsp.problem import Problem, on_plane

MOST_LABELS = 60


def plot_tour(path: str | os.PathLike[str], problem: Problem, tour: ArrayLike) -> None:
    """Draws a tour into an image file, whose suffix gives the format."""
    length, order, points = problem.length(tour), np.asarray(tour), on_plane(problem)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.add_subplot()
    axes.plot(*points[np.append(order, order[0])].T, "o-", markersize=3.5, linewidth=1.2)
    axes.plot(*points[order[0]], "s", color="tab:red")
    if len(problem) <= MOST_LABELS:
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
