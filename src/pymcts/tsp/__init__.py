"""The travelling salesman problem: POMO training, and tree search over its policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pymcts.tsp.problem import Problem
from pymcts.tsp.reader import read_problem
from pymcts.tsp.tsplib import read_tour, write_tour

if TYPE_CHECKING:
    from pymcts.tsp.model_file import load_policy
    from pymcts.tsp.plot import plot_tour
    from pymcts.tsp.solver import Solution, solve, solve_many
    from pymcts.tsp.trainer import train

# Imported on first use, so that a faulty file is refused without waiting for torch.
_LAZY = {
    "Solution": "solver",
    "load_policy": "model_file",
    "plot_tour": "plot",
    "solve": "solver",
    "solve_many": "solver",
    "train": "trainer",
}

__all__ = [
    "Problem",
    "Solution",
    "load_policy",
    "plot_tour",
    "read_problem",
    "read_tour",
    "solve",
    "solve_many",
    "train",
    "write_tour",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
