"""Self-play in fresh local processes, for games that hold the GIL."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import loky

from pymcts.errors import Error
from pymcts.training.workers.jobs import Job, WorkerSetup
from pymcts.training.workers.remote import RemoteWorkers, run_part


class Processes(RemoteWorkers):
    """Through loky, which unlike multiprocessing never runs the user's script a second time."""

    def __init__(self, setup: WorkerSetup, count: int, spare: int = 0) -> None:
        threads = max(setup.threads // count, 1)
        super().__init__(replace(setup, threads=threads), spare // threads)
        self._processes = count
        self._pool = loky.ProcessPoolExecutor(
            count,
            initializer=_exit_with,
            initargs=(os.getpid(),),
            env={"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "PASSIVE"},
        )

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def busy_cores(self) -> int:
        return super().busy_cores() * self._setup.threads

    def _count(self) -> int:
        return self._processes

    def _submit(self, part: Job, evaluators: Sequence[Any]) -> Future[Any]:
        with _explaining_deaths():
            future: Future[Any] = self._pool.submit(run_part, self._setup, part, evaluators)
        return future

    def _result(self, future: Future[Any]) -> Any:
        with _explaining_deaths():
            return future.result()


@contextmanager
def _explaining_deaths() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise Error(f"a self-play process died; run again to resume. {error}") from error


def _exit_with(trainer: int) -> None:
    """Leaves Ctrl-C to the trainer, and exits if the trainer is killed."""

    def watch() -> None:
        while os.getppid() == trainer:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
