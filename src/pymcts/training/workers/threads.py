"""Self-play on threads of the trainer's own process, for games that leave the GIL free."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from pymcts.search import cancelled_by
from pymcts.training.workers import InProcess, PartWorkers, Pending
from pymcts.training.workers.jobs import Advance, Job, WorkerSetup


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
        shared = self._prepared(job, evaluators)
        # Each part's progress, and then its future. The caller hears of them on its own thread.
        # `concurrent.futures.wait` would not do, since Ctrl-C can leave it holding a future's lock.
        events: SimpleQueue[float | Future[Any]] = SimpleQueue()
        futures = self._start_parts(job, partial(self._submit, shared, events.put))
        for future in futures:
            future.add_done_callback(events.put)

        def collect(advance: Advance) -> list[Any]:
            self.require_same_game()
            for _ in futures:
                while not isinstance(event := events.get(), Future):
                    advance(event)
                event.result()  # raises its error, without waiting for the other parts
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

    def _prepared(self, job: Job, evaluators: Sequence[Any]) -> Sequence[Any]:
        """What all the parts of the job share."""
        return self._setup.evaluators(evaluators, job.searches)

    def _run(self, part: Job, evaluators: Sequence[Any], advance: Advance) -> Any:
        return part.run(self._setup, evaluators, advance)

    def _submit(self, evaluators: Sequence[Any], advance: Advance, part: Job) -> Future[Any]:
        future: Future[Any] = Future()
        self._queue.put((future, partial(self._run, part, evaluators, advance)))
        return future

    def _serve(self) -> None:
        with cancelled_by(self._closed):
            for future, run in iter(self._queue.get, None):
                try:
                    future.set_result(run())
                except BaseException as error:
                    future.set_exception(error)


class Feeder(Threads):
    """One thread that feeds an accelerator. It gives `workers` each job whole, for full batches."""

    def __init__(self, setup: WorkerSetup, workers: InProcess) -> None:
        self._workers = workers
        super().__init__(replace(setup, threads=1), spare=0)

    def close(self) -> None:
        self._closed.set()
        self._workers.close()  # The thread may be waiting for them.
        super().close()

    def require_same_game(self) -> None:
        self._workers.require_same_game()

    def _run(self, part: Job, evaluators: Sequence[Any], advance: Advance) -> Any:
        return self._workers.run(part, evaluators, advance)

    def _split(self, job: Job) -> list[range]:
        return [job.ids]

    def _prepared(self, job: Job, evaluators: Sequence[Any]) -> Sequence[Any]:
        return evaluators  # The evaluator is still playing the last job, with that job's weights.
