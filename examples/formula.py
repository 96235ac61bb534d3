"""Finds a formula for some measurements, by steps that cannot be listed.

`propose` stands where a language model would: it is shown a draft, and writes another.
"""

import random

import numpy as np

import pymcts

X = np.linspace(0.1, 4, 40)
MEASURED = 2 * np.sin(3 * X) + 0.5 * X**2
FUNCTIONS = {"sin": np.sin, "cos": np.cos, "square": np.square, "log": np.log}
rng = random.Random(0)


def propose(terms):
    """A draft is a tuple of terms, each the name of a function and a factor on x."""
    if terms and rng.random() < 0.6:
        name, factor = terms[-1]
        return *terms[:-1], (name, round(factor + rng.gauss(0, 0.2), 2))
    return *terms[-2:], (rng.choice(list(FUNCTIONS)), round(rng.uniform(0.5, 4), 2))


def judged(terms):
    """The draft with its score, or None if it makes no sense."""
    if any(factor <= 0 for _, factor in terms):
        return None
    columns = np.stack([FUNCTIONS[name](factor * X) for name, factor in terms], 1)
    fitted = columns @ np.linalg.lstsq(columns, MEASURED, rcond=None)[0]
    return terms, -np.abs(fitted - MEASURED).mean()


def expand(drafts):
    return [judged(propose(draft)) for draft in drafts]


solution = pymcts.solve(pymcts.Problem((), expand), simulations=300, seed=0)
shown = ", ".join(f"{name}({factor}x)" for name, factor in solution.state)
print(f"error {-solution.total:.3f} with {shown}, after {len(solution.actions)} steps")
