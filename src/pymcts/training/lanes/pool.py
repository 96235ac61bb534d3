"""Shares a job out among lanes, and runs those that are threads of this process."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeAlias

from pymcts.nn.model import Model
from pymcts.search import SearchConfig
from pymcts.search.interrupts import cancelled_by
from pymcts.training.lanes.jobs import Advance, Job, Lane, SelfPlayJob

Pending: TypeAlias = Callable[[Advance], Any]
"""Waits for a job, and returns its result."""

# An accelerator's lane needs the GIL between its batches, and cannot wait the usual 5 ms for it.
_SWITCH_SECONDS = 2e-4


class Lanes(ABC):
    """All that the trainer knows of its lanes: "play these games with these weights"."""

    takes_turns = False
    """If so, a job starts only when it is waited for, and never runs beside the learner."""

    @abstractmethod
    def start(self, job: Job, *nets: Any) -> Pending:
        """Returns at once. A module among `nets` must never change afterwards."""

    def busy_cores(self) -> int:
        """How many of this machine's cores they are using now."""
        return 0

    def prepare(self, net: Model, search: SearchConfig, batch_size: int | None) -> None:  # noqa: B027
        """Does now whatever would hold up the first games, or the other lanes."""

    def close(self) -> None:  # noqa: B027
        """Drops unfinished work."""


class OwnThread(Lanes):
    """One lane, on the caller's thread."""

    takes_turns = True

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def start(self, job: Job, *nets: Any) -> Pending:
        return partial(job.run, self._lane, nets)


class Pool(Lanes):
    """Cuts each job into parts, which equal lanes take in the order of their arrival."""

    count = 1
    jobs_at_once = 1
    """So many jobs of self-play divide the lanes among them."""

    def __init__(self) -> None:
        self._unfinished: list[Future[Any]] = []

    def start(self, job: Job, *nets: Any) -> Pending:
        if self.takes_turns:
            return lambda advance: self._start(job, nets)(advance)
        return self._start(job, nets)

    def _start(self, job: Job, nets: Sequence[Any]) -> Pending:
        # The parts' progress, and then their futures. The caller hears of them on its own thread.
        # `concurrent.futures.wait` would not do, since Ctrl-C can leave it holding a future's lock.
        events: SimpleQueue[float | Future[Any]] = SimpleQueue()
        shared = self._share(job, nets)
        futures = [
            self._submit(replace(job, ids=ids), shared, events.put) for ids in self._cut(job)
        ]
        self._unfinished = [each for each in (*self._unfinished, *futures) if not each.done()]
        for future in futures:
            future.add_done_callback(events.put)

        def collect(advance: Advance) -> Any:
            self._require_same_game()
            for _ in futures:
                while not isinstance(event := events.get(), Future):
                    advance(event)
                event.result()  # raises its error, without waiting for the other parts
            return job.join([future.result() for future in futures])

        return collect

    def _cut(self, job: Job) -> list[range]:
        jobs = self.jobs_at_once if isinstance(job, SelfPlayJob) else 1
        return split(job.ids, -(-self.count // jobs))

    def _share(self, job: Job, nets: Sequence[Any]) -> Sequence[Any]:
        """The nets, in the form in which all the parts of the job get them."""
        return nets

    @abstractmethod
    def _submit(self, part: Job, shared: Sequence[Any], advance: Advance) -> Future[Any]: ...

    def _require_same_game(self) -> None:
        """Raises if the game has changed since any copies of it were made."""


def split(ids: range, parts: int) -> list[range]:
    """Nearly equal, and none of them empty."""
    parts = min(parts, len(ids))
    ends = [len(ids) * part // parts for part in range(parts + 1)]
    return [ids[start:stop] for start, stop in pairwise(ends)]


class Threads(Pool):
    """A thread for each lane, which takes the next part from one queue.

    A ThreadPoolExecutor refuses work once the main thread has ended. That would stop a run that a
    script has left to a thread of its own.
    """

    def __init__(self, lanes: Sequence[Lane], jobs_at_once: int) -> None:
        super().__init__()
        self.count, self.jobs_at_once, self._lanes = len(lanes), jobs_at_once, lanes
        self._closed = threading.Event()
        self._queue: SimpleQueue[tuple[Future[Any], Job, Any, Advance] | None] = SimpleQueue()
        self._usual_switch = sys.getswitchinterval()
        if lanes[0].accelerated:
            sys.setswitchinterval(_SWITCH_SECONDS)
        self._threads = [
            threading.Thread(target=self._serve, args=[n], name="pymcts-self-play", daemon=True)
            for n in range(self.count)
        ]
        for thread in self._threads:
            thread.start()

    def busy_cores(self) -> int:
        busy = min(sum(not future.done() for future in self._unfinished), self.count)
        return busy * self._lanes[0].threads

    def prepare(self, net: Model, search: SearchConfig, batch_size: int | None) -> None:
        for lane in self._lanes:
            if lane.accelerated and batch_size:
                lane.prepare(net, search, batch_size)

    def close(self) -> None:
        self._closed.set()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()
        sys.setswitchinterval(self._usual_switch)

    def _share(self, job: Job, nets: Sequence[Any]) -> Sequence[Any]:
        """On the CPU, all lanes can use one evaluator, which may have cost an export."""
        lane = self._lanes[0]
        return nets if lane.accelerated else lane.evaluators(nets, job.searches)

    def _submit(self, part: Job, shared: Sequence[Any], advance: Advance) -> Future[Any]:
        future: Future[Any] = Future()
        self._queue.put((future, part, shared, advance))
        return future

    def _run(self, number: int, part: Job, shared: Sequence[Any], advance: Advance) -> Any:
        return part.run(self._lanes[number], shared, advance)

    def _serve(self, number: int) -> None:
        with cancelled_by(self._closed):
            for future, *work in iter(self._queue.get, None):
                try:
                    if not self._closed.is_set():
                        future.set_result(self._run(number, *work))  # type: ignore[arg-type]
                except BaseException as error:
                    future.set_exception(error)
