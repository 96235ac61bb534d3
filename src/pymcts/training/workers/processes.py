"""Self-play in fresh local processes, for games that hold the GIL."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import loky

from pymcts.errors import Error
from pymcts.training.workers.jobs import Job, WorkerSetup
from pymcts.training.workers.remote import RemoteWorkers, run_part

channels: list[Connection] = []
"""In a worker: its ends of the pipes to the trainer."""


class Processes(RemoteWorkers):
    """Through loky, which unlike multiprocessing never runs the user's script a second time."""

    def __init__(
        self, setup: WorkerSetup, count: int, spare: int = 0, pipes: Sequence[Connection] = ()
    ) -> None:
        """Each process finds `pipes` in `channels`."""
        threads = max(setup.threads // count, 1)
        super().__init__(replace(setup, threads=threads), spare // threads)
        self._processes = count
        self._lifeline = Pipe(duplex=False)  # Never written to. It closes when this process ends.
        self._pool = loky.ProcessPoolExecutor(
            count,
            initializer=_start_worker,
            initargs=(self._lifeline[0], pipes),
            env={"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "PASSIVE"},
        )

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        for end in self._lifeline:
            end.close()

    def busy_cores(self) -> int:
        return super().busy_cores() * self._setup.threads

    def _count(self) -> int:
        return self._processes

    def _submit(self, part: Job, evaluators: Sequence[Any]) -> Future[Any]:
        with _explaining_deaths():
            future: Future[Any] = self._pool.submit(run_part, self._setup, part, evaluators)
        return future

    def result(self, future: Future[Any]) -> Any:
        with _explaining_deaths():
            return super().result(future)


@contextmanager
def _explaining_deaths() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise Error(f"a self-play process died; run again to resume. {error}") from error


def _start_worker(lifeline: Connection, pipes: Sequence[Connection]) -> None:
    """Leaves Ctrl-C to the trainer, and exits if the trainer is killed.

    The parent's process id would not tell that on Windows, where it never changes.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    channels[:] = pipes
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
