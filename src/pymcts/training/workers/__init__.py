"""Who plays the trainer's games: its own thread, other threads, processes, or a Ray cluster.

jobs.py       the work itself: self-play and matches
threads.py    threads of this process, and the one that feeds an accelerator
remote.py     what processes and Ray share: what travels each way
processes.py  local processes
serving.py    local processes that share this one's accelerator
cluster.py    Ray, on the trainer's side
actor.py      Ray, on a node's side
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

from pymcts._support.optional import require
from pymcts.games import NativeGame, is_single
from pymcts.nn import allows_threads
from pymcts.training.config import WorkersConfig
from pymcts.training.workers.jobs import Advance, Job, SelfPlayJob, WorkerSetup

MOST_IDS = 256  # In one part: enough to fill batches, and little to play again after a crash.

Pending: TypeAlias = Callable[[Advance], list[Any]]
"""Waits for a job, and returns the result of each of its parts in the order of their ids."""


class Workers(ABC):
    """All that the trainer knows of its workers: "play these games with these weights"."""

    @abstractmethod
    def start(self, job: Job, *evaluators: Any) -> Pending:
        """Returns at once. A module among `evaluators` must never change afterwards."""

    @abstractmethod
    def close(self) -> None:
        """Drops unfinished work."""

    def busy_cores(self) -> int:
        """How many of this machine's cores they are using now."""
        return 0

    def require_same_game(self) -> None:  # noqa: B027
        """Raises if the game has changed since any copies of it were made."""


class InProcess(Workers):
    """Plays on the caller's thread, once the result is asked for."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup

    def start(self, job: Job, *evaluators: Any) -> Pending:
        def collect(advance: Advance) -> list[Any]:
            self.require_same_game()
            return [self.run(job, evaluators, advance)]

        return collect

    def run(self, job: Job, evaluators: Sequence[Any], advance: Advance) -> Any:
        return job.run(self._setup, evaluators, advance)

    def close(self) -> None:
        pass


class PartWorkers(Workers):
    """Cuts each job into parts, which equal workers take in the order of their arrival.

    Self-play leaves `spare` workers without a part, whose cores are then free for the learner. When
    the learner has nothing to do, the next job has begun, and its parts take those workers too.
    """

    def __init__(self, spare: int = 0) -> None:
        self._spare = spare
        self._unfinished: list[Future[Any]] = []

    def busy_cores(self) -> int:
        return min(sum(not future.done() for future in self._unfinished), self._count())

    @abstractmethod
    def _count(self) -> int:
        """How many workers there are."""

    def _start_parts(
        self, job: Job, submit: Callable[[Job], Future[Any]]
    ) -> dict[Future[Any], int]:
        """The future of each part, in order, and its number of ids."""
        sizes = {submit(replace(job, ids=ids)): len(ids) for ids in self._split(job)}
        self._unfinished = [each for each in (*self._unfinished, *sizes) if not each.done()]
        return sizes

    def _split(self, job: Job) -> list[range]:
        spare = self._spare if isinstance(job, SelfPlayJob) else 0
        return split(job.ids, max(self._count() - spare, 1))


def split(ids: range, workers: int, most: int = MOST_IDS) -> list[range]:
    """Nearly equal parts, the same number for every worker."""
    parts = min(workers * -(-len(ids) // (workers * most)), len(ids))
    ends = [len(ids) * part // parts for part in range(parts + 1)]
    return [ids[start:stop] for start, stop in pairwise(ends)]


def open_workers(
    setup: WorkerSetup, config: WorkersConfig, ray: str | None, spare: int = 0
) -> Workers:
    """`spare` of the setup's threads are for a learner that runs during self-play."""
    if ray is not None:
        require("training on a cluster", "ray")
        from pymcts.training.workers.cluster import RayActors

        return RayActors(ray, setup, config)
    count = process_count(setup, config)
    if setup.accelerated:
        from pymcts.training.workers.serving import Served
        from pymcts.training.workers.threads import Feeder

        own = replace(setup)  # with evaluators that no other thread uses
        workers = Served(own, count) if count > 1 else InProcess(own)
        return Feeder(own, workers) if plays_beside_learner(setup, config, ray) else workers
    if count > 1:
        from pymcts.training.workers.processes import Processes

        return Processes(setup, count, spare)
    if plays_beside_learner(setup, config, ray):
        from pymcts.training.workers.threads import Threads

        return Threads(setup, spare)
    return InProcess(setup)


def plays_beside_learner(setup: WorkerSetup, config: WorkersConfig, ray: str | None) -> bool:
    """Whether self-play uses this machine's cores while the learner does."""
    has_workers = _frees_gil(setup) or process_count(setup, config) > 1
    must_take_turns = setup.threads == 1 or (setup.accelerated and not allows_threads(setup.device))
    return config.overlap and ray is None and has_workers and not must_take_turns


def process_count(setup: WorkerSetup, config: WorkersConfig) -> int:
    """Self-play that holds the GIL gets a process for each thread, by default."""
    if is_single(setup.game) or (setup.imagines and setup.accelerated):
        return 1  # Latent states cannot be served to other processes.
    return config.processes or (1 if _frees_gil(setup) else setup.threads)


def _frees_gil(setup: WorkerSetup) -> bool:
    return isinstance(setup.game, NativeGame) and not setup.imagines
