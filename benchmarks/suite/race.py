"""Times contenders in turn, in short rounds, since a core's speed drifts from minute to minute."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import NamedTuple

from pymcts.search.settings import available_cores

CORES = available_cores()
THREAD_COUNTS = sorted({1, CORES})


class Done(NamedTuple):
    simulations: float
    evaluations: float


Work = Callable[[], Done]


@dataclass(frozen=True)
class Contender:
    engine: str
    cores: int
    prepare: Callable[[], dict[str, Work]]
    """Returns the work under each of its settings. It runs in the contender's own process."""
    copies: bool = False
    """Whether it runs as a process on each core, which is how one thread can use a machine."""


@dataclass(frozen=True)
class Row:
    work: str
    engine: str
    settings: str
    cores: int
    rounds: Sequence[Done]
    """What it did in a second, in each round. A bare net does no simulations."""
    x: int = 0
    """What grows, in a series."""

    @property
    def simulations(self) -> float:
        return statistics.median(each[0] for each in self.rounds)

    @property
    def evaluations(self) -> float:
        return statistics.median(each[1] for each in self.rounds)


def rate(work: Work) -> Done:
    start = time.perf_counter()
    done = work()
    seconds = time.perf_counter() - start
    return Done(done.simulations / seconds, done.evaluations / seconds)


def race(work: str, contenders: Sequence[Contender], rounds: int) -> list[Row]:
    """Each contender waits in processes of its own, which get only the cores that it claims."""
    with ExitStack() as processes:
        entries = [_Entry(contender, processes) for contender in contenders]
        for entry in entries:
            entry.await_settings()
        chosen = [entry.fastest_settings() for entry in entries]
        results: list[list[Done]] = [[] for _ in entries]
        for number in range(rounds):
            turns = list(zip(entries, chosen, results, strict=True))
            for entry, settings, result in reversed(turns) if number % 2 else turns:
                result.append(entry.run(settings))
    return [
        Row(work, each.engine + ", a process a core" * each.copies, settings, each.cores, result)
        for each, settings, result in zip(contenders, chosen, results, strict=True)
    ]


class _Entry:
    def __init__(self, contender: Contender, processes: ExitStack) -> None:
        cores = sorted(os.sched_getaffinity(0))[: contender.cores]
        context = multiprocessing.get_context("spawn")  # A fork would inherit JAX's threads.
        self._engine, self._pipes = contender.engine, []
        for allowed in [[core] for core in cores] if contender.copies else [cores]:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(contender.prepare, allowed, theirs))
            process.start()
            processes.callback(process.kill)
            theirs.close()
            self._pipes.append(ours)

    def await_settings(self) -> None:
        self._settings = self._replies()[0]

    def fastest_settings(self) -> str:
        if len(self._settings) == 1:
            return self._settings[0]
        trials = [(self.run(settings), settings) for settings in 2 * self._settings]
        return max(trials)[1]

    def run(self, settings: str) -> Done:
        for pipe in self._pipes:
            pipe.send(settings)
        return Done(*map(sum, zip(*self._replies(), strict=True)))

    def _replies(self) -> list:
        try:
            return [pipe.recv() for pipe in self._pipes]
        except EOFError:
            raise RuntimeError(f"{self._engine} failed; its error is above") from None


def _serve(prepare: Callable[[], dict[str, Work]], cores: list[int], pipe: Connection) -> None:
    os.sched_setaffinity(0, cores)
    works = prepare()
    pipe.send(list(works))
    while True:
        pipe.send(rate(works[pipe.recv()]))
