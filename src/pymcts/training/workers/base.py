"""All that the trainer knows of its workers: "play these games with these weights"."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from pymcts.training.workers.jobs import Advance, Bench, Job

Pending: TypeAlias = Callable[[Advance], list[Any]]
"""Waits for a job, and returns the result of each of its parts in the order of their ids."""


class Workers(ABC):
    @abstractmethod
    def start(self, job: Job, *evaluators: Any) -> Pending:
        """Returns at once. A module among `evaluators` must never change afterwards."""

    @abstractmethod
    def close(self) -> None:
        """Drops unfinished work."""


class InProcess(Workers):
    """Plays on the caller's thread, once the result is asked for."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def start(self, job: Job, *evaluators: Any) -> Pending:
        return lambda advance: [job.run(self._bench, evaluators, advance)]

    def close(self) -> None:
        pass
