"""Solving instances with a trained policy."""

import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from numpy.typing import ArrayLike

from pymcts._support.arguments import real, whole
from pymcts.tsp.decoding import (
    Batch,
    Deadline,
    OutOfTimeError,
    decode,
    sample,
    start_cities,
    torch_pool,
)
from pymcts.tsp.network import Policy, load_policy
from pymcts.tsp.problem import Problem
from pymcts.tsp.search import search

METHODS = ("greedy", "multistart", "x8", "sampling", "search")
BUDGETED = ("sampling", "search")
# The count ends most searches, so that they are repeatable. The time ends those of large instances.
DEFAULT_SIMULATIONS, DEFAULT_SECONDS = 30_000, 10.0
CITIES_AT_ONCE = 400  # over all instances of a batch
ALWAYS_X8 = 32  # Up to this many cities, "x8" is quick, and no deadline cuts it short.

Model = Policy | str | os.PathLike[str] | None


@dataclass(frozen=True)
class Solution:
    tour: list[int]
    """Indices from 0, beginning with 0. The way back is implied."""
    length: float
    """In the instance's own metric."""


def solve(
    cities: Problem | ArrayLike,
    model: Model = None,
    *,
    method: str = "search",
    seconds: float | None = None,
    simulations: int | None = None,
    threads: int | None = None,
    seed: int = 0,
) -> Solution:
    """A short tour through coordinates [cities, 2], by the bundled model unless given another.

    "sampling" and "search" begin with "x8", and go on until `seconds` or `simulations` (sampled
    tours, or new leaves) run out; given neither, for 30,000 simulations or 10 seconds.
    However short the time, they finish the "greedy" tour.
    """
    return solve_many(
        [cities],
        model,
        method=method,
        seconds=seconds,
        simulations=simulations,
        threads=threads,
        seed=seed,
    )[0]


def solve_many(
    instances: Iterable[Problem | ArrayLike],
    model: Model = None,
    *,
    method: str = "search",
    seconds: float | None = None,
    simulations: int | None = None,
    threads: int | None = None,
    seed: int = 0,
) -> list[Solution]:
    """`solve` for each instance, with that budget each. Those of one size share batches."""
    plan = _Plan.checked(method, seconds, simulations, seed)
    problems = [each if isinstance(each, Problem) else Problem(each) for each in instances]
    policy = model if isinstance(model, Policy) else load_policy(model)
    tours = [np.arange(len(problem)) for problem in problems]  # the only tour of up to 3 cities
    with torch_pool(threads, 8, policy.device) as pool, torch.inference_mode():
        for group in _batches(problems):
            found = plan.run([problems[index] for index in group], policy, pool)
            for index, tour in zip(group, found, strict=True):
                tours[index] = np.roll(tour, -tour.argmin())
    return [Solution(t.tolist(), p.length(t)) for t, p in zip(tours, problems, strict=True)]


def step_multiplications(problem: Problem, policy: Policy) -> int:
    """Roughly the work of one decoding step of "x8": three products of each tour with each city."""
    tours = 8 * len(start_cities(len(problem)))
    return 3 * tours * len(problem) * policy.config.width


@dataclass(frozen=True)
class _Plan:
    """A method with its budget for each instance."""

    method: str
    seconds: float
    simulations: int
    seed: int

    @classmethod
    def checked(
        cls, method: str, seconds: float | None, simulations: int | None, seed: int
    ) -> "_Plan":
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        if seconds is None and simulations is None:
            if method in BUDGETED:
                seconds, simulations = DEFAULT_SECONDS, DEFAULT_SIMULATIONS
        elif method not in BUDGETED:
            raise ValueError(f"only sampling and search take seconds or simulations, not {method}")
        return cls(
            method,
            math.inf if seconds is None else real("seconds", seconds, high=1e6, exclusive=True),
            2**31 - 1 if simulations is None else whole("simulations", simulations),
            whole("seed", seed, high=2**63 - 1),
        )

    def run(self, problems: Sequence[Problem], policy: Policy, pool: Executor) -> np.ndarray:
        deadline = Deadline.after(self.seconds * len(problems))
        forms = 1 if self.method in ("greedy", "multistart") else 8
        starts = start_cities(len(problems[0]))[: 1 if self.method == "greedy" else None]
        may_cut_x8 = math.isfinite(self.seconds) and len(problems[0]) > ALWAYS_X8
        batch = Batch(problems, policy, 1 if may_cut_x8 else forms)
        with suppress(OutOfTimeError):
            if may_cut_x8:
                decode(batch, starts[:1], pool)  # The answer, if there is time for nothing else.
                greedy, batch = batch.best_tours, Batch(problems, policy, forms, deadline)
                batch.record(np.arange(0, batch.views, forms), greedy)
            lengths = decode(batch, starts, pool)
            batch.deadline = deadline
            if self.method == "sampling":
                sample(batch, pool, np.random.default_rng(self.seed), self.simulations)
            elif self.method == "search" and self.simulations:
                deadline.check()
                search(batch, starts, lengths, self.simulations)
        return batch.best_tours


def _batches(problems: Sequence[Problem]) -> Iterable[list[int]]:
    """Groups the indices of instances of one size. Those of up to 3 cities need no solving."""
    sizes = [len(problem) for problem in problems]
    ranked = sorted((i for i, size in enumerate(sizes) if size > 3), key=sizes.__getitem__)
    for size, members in groupby(ranked, key=sizes.__getitem__):
        same, most = list(members), max(1, CITIES_AT_ONCE // size)
        yield from (same[first : first + most] for first in range(0, len(same), most))
