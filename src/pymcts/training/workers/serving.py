"""Worker processes step the games, and this process evaluates all their leaves on its accelerator.

They go in rounds: each sends a batch, and all of those make one call of the net. So the batches are
full, there is one CUDA context, and a run repeats exactly. While a worker waits for the reply to
half of its games, it steps the other half.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from pymcts.search import NetworkEvaluator, Observations
from pymcts.training.workers import InProcess, split
from pymcts.training.workers.jobs import Advance, Job, SelfPlayJob, WorkerSetup
from pymcts.training.workers.processes import Processes, channels
from pymcts.training.workers.remote import pack

_MOST_ROWS = 4096  # in one call of the net, unless `self_play.batch_size` says otherwise


class Served(InProcess):
    """Each job has a part for every process, and each part has a pipe.

    A worker sends its side of the match and its observations. None says that the part has ended.
    """

    def __init__(self, setup: WorkerSetup, count: int) -> None:
        self._near, self._far = zip(*(Pipe() for _ in range(count)), strict=True)
        self._processes = Processes(replace(setup, device="cpu"), count, pipes=self._far)
        super().__init__(setup)

    def require_same_game(self) -> None:
        self._processes.require_same_game()

    def close(self) -> None:
        """Another thread may be in `run`. Closing the far ends wakes it, and it then fails."""
        self._processes.close()
        for end in self._far:
            end.close()

    def run(self, job: Job, evaluators: Sequence[Any], advance: Advance) -> Any:
        placed = self._setup.evaluators(evaluators, job.searches)
        shares = split(job.ids, len(self._near), most=len(job.ids))
        futures = [self._hand_out(job, ids, placed, n) for n, ids in enumerate(shares)]
        playing = list(range(len(futures)))
        while playing:
            asked: dict[int, dict[int, Observations]] = defaultdict(dict)  # by side, then by pipe
            for pipe in list(playing):
                if request := self._receive(pipe):
                    asked[request[0]][pipe] = request[1]
                else:
                    self._processes.result(futures[pipe])
                    playing.remove(pipe)
                    advance(len(shares[pipe]))
            for side, batches in asked.items():
                self._answer(placed[side], batches)
        return job.join([future.result() for future in futures])

    def _hand_out(self, job: Job, ids: range, placed: Sequence[Any], pipe: int) -> Future[Any]:
        share = replace(job, ids=ids)
        if isinstance(job, SelfPlayJob):
            rows = min(job.batch_size or _MOST_ROWS, len(job.ids)) * len(ids) / len(job.ids)
            half = max(len(ids) / 2, 2)  # Batches of one row have no pipeline.
            share = replace(job, ids=ids, batch_size=math.ceil(min(rows, half)))
        sent = [
            _Client(pipe, side, each.canonical) if getattr(each, "accelerated", False) else each
            for side, each in enumerate(placed)
        ]
        future = self._processes._submit(share, [pack(each, "evaluator") for each in sent])
        future.add_done_callback(partial(_report_end, self._far[pipe]))
        return future

    def _receive(self, pipe: int) -> tuple[int, Observations] | None:
        with suppress(EOFError, OSError):  # The workers are dead, as the part's future will say.
            request: tuple[int, Observations] | None = self._near[pipe].recv()
            return request
        return None

    def _answer(self, evaluator: NetworkEvaluator, batches: dict[int, Observations]) -> None:
        parts = list(batches.values())
        ends = np.cumsum([len(each) for each in parts])
        joined = evaluator._new_batch((ends[-1], *parts[0].shape[1:]), np.result_type(*parts))
        with evaluator.using(1):
            reply = evaluator(np.concatenate(parts, out=joined))
        logits, values = (np.split(each, ends[:-1]) for each in reply)
        for pipe, *answer in zip(batches, logits, values, strict=True):
            with suppress(OSError):  # The next `_receive` finds that out too.
                self._near[pipe].send(answer)


def _report_end(far: Connection, future: Future[Any]) -> None:
    """A worker that died may have left half a message, so then only closing the pipe will do."""
    if future.cancelled() or future.exception():
        far.close()
    else:
        far.send(None)


@dataclass
class _Client(NetworkEvaluator):
    """The trainer's evaluator, as a worker sees it."""

    pipe: int
    side: int
    canonical: bool
    accelerated = accepts_bytes = True

    def __call__(self, observations: Observations) -> tuple[Any, Any]:
        return self._call_with_wait(observations, lambda: None)

    def _call_with_wait(
        self, observations: Observations, meanwhile: Callable[[], None]
    ) -> tuple[Any, Any]:
        channel = channels[self.pipe]
        channel.send((self.side, observations))
        try:
            meanwhile()
        finally:  # The trainer cannot finish sending a large reply until it is read.
            logits, values = channel.recv()
        return logits, values

    def refresh(self) -> int:
        return 0  # The weights stay as they are until the job has ended.

    def using(self, threads: int) -> AbstractContextManager[None]:
        return nullcontext()
