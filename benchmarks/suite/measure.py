"""A measurement, and how one is taken."""

import importlib
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pymcts.search.settings import available_cores

CORES = available_cores()
THREAD_COUNTS = sorted({1, CORES})


class Done(NamedTuple):
    simulations: float
    evaluations: float


Work = Callable[[], Done]


@dataclass(frozen=True)
class Row:
    work: str
    engine: str
    settings: str
    cores: int
    simulations: float
    """A second, as are `evaluations`; 0 for a bare net."""
    evaluations: float
    x: int = 0
    """What grows, in a series."""

    def __str__(self) -> str:
        rates = f"{self.simulations:,.0f} simulations/s, {self.evaluations:,.0f} evaluations/s"
        return f"{self.work}: {self.engine} x{self.cores} ({self.settings}): {rates}"


def run_part(part: str, checkout: Path | None) -> list[Row]:
    rows = []
    for row in importlib.import_module(f"benchmarks.suite.part_{part}").measure(checkout):
        print(row, file=sys.stderr, flush=True)
        rows.append(row)
    return rows


def rate(work: Work, rounds: int = 1) -> Done:
    """What `work` does in a second, in its best round."""

    def once() -> Done:
        start = time.perf_counter()
        done = work()
        seconds = time.perf_counter() - start
        return Done(done.simulations / seconds, done.evaluations / seconds)

    return max(once() for _ in range(rounds))


def fastest(candidates: Iterable[tuple[str, Work]], rounds: int = 1) -> tuple[str, Work, Done]:
    return max(((name, work, rate(work, rounds)) for name, work in candidates), key=lambda c: c[2])


def on_every_core(work: Work, rounds: int = 1) -> Done:
    """The summed rates of a process on each core: how a single-threaded engine uses a machine."""
    context = multiprocessing.get_context("fork")  # which keeps what has been compiled
    together, rates = context.Barrier(CORES), context.SimpleQueue()

    def run() -> None:
        together.wait()
        rates.put(rate(work, rounds))

    copies = [context.Process(target=run) for _ in range(CORES)]
    for copy in copies:
        copy.start()
    for copy in copies:
        copy.join()
    if any(copy.exitcode for copy in copies):
        raise RuntimeError("a copy of the work failed")
    return Done(*map(sum, zip(*(rates.get() for _ in copies), strict=True)))
