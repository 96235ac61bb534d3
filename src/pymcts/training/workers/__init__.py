"""Who plays the trainer's games: this process, local processes, or the actors of a Ray cluster.

jobs.py       the work itself: self-play and matches
remote.py     what processes and Ray share: jobs cut into parts, and what travels each way
processes.py  local processes
cluster.py    Ray, on the trainer's side
actor.py      Ray, on a node's side
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from pymcts._support.optional import require
from pymcts.games import NativeGame
from pymcts.training.config import WorkersConfig
from pymcts.training.workers.jobs import Advance, Job, WorkerSetup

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


class InProcess(Workers):
    """Plays on the caller's thread, once the result is asked for."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup

    def start(self, job: Job, *evaluators: Any) -> Pending:
        return lambda advance: [job.run(self._setup, evaluators, advance)]

    def close(self) -> None:
        pass


def open_workers(setup: WorkerSetup, config: WorkersConfig, ray: str | None) -> Workers:
    if ray is not None:
        require("training on a cluster", "ray")
        from pymcts.training.workers.cluster import RayActors

        return RayActors(ray, setup, config)
    if (count := process_count(setup, config)) > 1:
        from pymcts.training.workers.processes import Processes

        return Processes(setup, count)
    return InProcess(setup)


def process_count(setup: WorkerSetup, config: WorkersConfig) -> int:
    """A game in Python holds the GIL, so by default it gets a process for each thread."""
    return config.processes or (1 if isinstance(setup.game, NativeGame) else setup.threads)
