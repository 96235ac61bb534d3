"""The travelling salesman problem: POMO training, and tree search over its policy.

problem.py    cities, their distances, and the picture of a tour
files/        TSPLIB and CSV files
network.py    the policy, and its file
decoding.py   greedy and sampled tours
search.py     tree search over the policy
solver.py     `solve`, which runs those methods within a budget
trainer.py    a run and its folder, with its settings in config.py and its learning in pomo.py
"""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names
from pymcts.tsp.files import read_problem
from pymcts.tsp.files.tsplib import read_tour, write_tour
from pymcts.tsp.problem import Problem, plot_tour

if TYPE_CHECKING:
    from pymcts.tsp.network import load_policy
    from pymcts.tsp.solver import Solution, solve, solve_many
    from pymcts.tsp.trainer import train

# Imported on first use, so that a faulty file is refused without waiting for torch.
_LAZY = {
    "Solution": "solver",
    "load_policy": "network",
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

__getattr__, __dir__ = lazy_names(__name__, _LAZY)
