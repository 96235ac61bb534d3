"""Self-play on threads of the trainer's own process, for games that leave the GIL free."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from pymcts.search import cancelled_by
from pymcts.training.workers import PartWorkers, Pending
from pymcts.training.workers.jobs import Advance, Job, WorkerSetup

_REPORT_EVERY = 0.1  # seconds


class Threads(PartWorkers):
    """Each part runs on one thread and waits for no other, so a busy core delays only itself.

    An Executor would not do: it refuses work as soon as the main thread has ended.
    """

    def __init__(self, setup: WorkerSetup, spare: int) -> None:
        super().__init__(spare)
        self._setup = replace(setup, threads=1)
        self._closed = threading.Event()
        self._queue: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._threads = [
            threading.Thread(target=self._serve, name="pymcts-self-play", daemon=True)
            for _ in range(setup.threads)
        ]
        for thread in self._threads:
            thread.start()

    def start(self, job: Job, *evaluators: Any) -> Pending:
        shared = list(map(self._setup.evaluator, evaluators, job.searches))
        progress: SimpleQueue[float] = SimpleQueue()  # The caller hears of it on its own thread.
        futures = self._start_parts(job, partial(self._submit, shared, progress.put))

        def collect(advance: Advance) -> list[Any]:
            running = set(futures)
            while running:
                done, running = wait(running, _REPORT_EVERY, "FIRST_EXCEPTION")
                for future in done:
                    future.result()  # raises its error, without waiting for the other parts
                advance(sum(progress.get() for _ in range(progress.qsize())))
            return [future.result() for future in futures]

        return collect

    def close(self) -> None:
        self._closed.set()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _count(self) -> int:
        return len(self._threads)

    def _submit(self, evaluators: list[Any], advance: Advance, part: Job) -> Future[Any]:
        future: Future[Any] = Future()
        self._queue.put((future, partial(part.run, self._setup, evaluators, advance)))
        return future

    def _serve(self) -> None:
        with cancelled_by(self._closed):
            for future, run in iter(self._queue.get, None):
                try:
                    future.set_result(run())
                except BaseException as error:
                    future.set_exception(error)
