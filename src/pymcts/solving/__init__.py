"""One player against a problem: the best solution that a budget can find.

front.py      `solve`: its arguments, its progress and Ctrl-C
solution.py   what it returns, and what each way of searching must offer
sequences.py  for a game: rollouts that adapt, a tree that commits, or a tree of completions
completion.py the evaluators that complete each leaf to a solution
problem.py    for a `Problem`, whose actions cannot be listed
parents.py    which of its states to expand next
"""

from pymcts.solving.front import solve
from pymcts.solving.problem import Problem
from pymcts.solving.solution import Solution

__all__ = ["Problem", "Solution", "solve"]
