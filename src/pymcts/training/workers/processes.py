"""Self-play in fresh local processes, for games that hold the GIL."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import Any

import loky

from pymcts.errors import Error
from pymcts.training.workers.jobs import Bench, Job
from pymcts.training.workers.remote import PackedBench, RemoteWorkers, run_packed


class Processes(RemoteWorkers):
    """Through loky, which unlike multiprocessing never runs the user's script a second time."""

    def __init__(self, bench: Bench, count: int) -> None:
        super().__init__(bench.game)
        threads = max(bench.threads // count, 1)
        self._count = count
        self._bench = PackedBench(pickle.dumps(self._packed), threads, bench.device, bench.runtime)
        self._pool = loky.ProcessPoolExecutor(
            count,
            initializer=_follow,
            initargs=(os.getpid(),),
            env={"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "PASSIVE"},
        )

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def _slots(self) -> int:
        return self._count

    def _submit(self, part: Job, parcels: Sequence[Any]) -> Future[Any]:
        future: Future[Any] = self._pool.submit(run_packed, self._bench, part, parcels)
        return future

    def _result(self, future: Future[Any]) -> Any:
        try:
            return super()._result(future)
        except BrokenExecutor as error:
            raise Error(f"a self-play process died; run again to resume. {error}") from error


def _follow(trainer: int) -> None:
    """Leaves Ctrl-C to the trainer, and exits if the trainer is killed."""

    def watch() -> None:
        while os.getppid() == trainer:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
