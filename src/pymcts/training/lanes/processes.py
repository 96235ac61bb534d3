"""Lanes in fresh local processes, for games that hold the GIL.

A thread of the trainer attends to each process. If there is an accelerator, the process forwards
its batches to that thread, so only the trainer opens the device.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, ClassVar

import cloudpickle
import numpy as np
from loky.backend import get_context
from numpy.typing import NDArray

from pymcts.errors import Error
from pymcts.nn.devices import allows_threads
from pymcts.search.evaluators import NetworkEvaluator, NewReply, Observations
from pymcts.training.lanes.jobs import Advance, Job, Lane
from pymcts.training.lanes.pool import Threads
from pymcts.training.lanes.remote import Failure, PackedLane, pack, run_part


class Processes(Threads):
    """Through loky, which unlike multiprocessing never runs the user's script a second time."""

    def __init__(self, machine: Lane, count: int, jobs_at_once: int, takes_turns: bool) -> None:
        lane = replace(machine, threads=max(machine.threads // count, 1))
        self.takes_turns, self._game = takes_turns, machine.game
        self._packed = PackedLane.of(replace(lane, device="cpu"))
        self._device_turn = nullcontext() if allows_threads(lane.device) else threading.Lock()
        # Never written to. It closes when this process ends, which then ends the others.
        self._lifeline = Pipe(duplex=False)
        self._pipes, self._processes = [], []
        environment = {"OMP_NUM_THREADS": str(lane.threads), "OMP_WAIT_POLICY": "PASSIVE"}
        for near, far in (Pipe() for _ in range(count)):
            process = get_context("loky").Process(
                target=_serve_trainer, args=(far, self._lifeline[0]), env=environment
            )
            process.start()
            far.close()
            self._pipes.append(near)
            self._processes.append(process)
        super().__init__([replace(lane) for _ in range(count)], jobs_at_once)

    def close(self) -> None:
        for process in self._processes:
            process.terminate()
        self._lifeline[1].close()
        super().close()
        for process, pipe in zip(self._processes, self._pipes, strict=True):
            process.join()
            pipe.close()
        self._lifeline[0].close()

    def _share(self, job: Job, nets: Sequence[Any]) -> Sequence[Any]:
        return nets if self._lanes[0].accelerated else [pack(net, "net") for net in nets]

    def _require_same_game(self) -> None:
        self._packed.require_unchanged(self._game)

    def _run(self, number: int, part: Job, shared: Sequence[Any], advance: Advance) -> Any:
        lane, pipe, evaluators = self._lanes[number], self._pipes[number], []
        if lane.accelerated:
            with self._device_turn:
                evaluators = lane.evaluators(shared, part.searches)
            shared = [pack(Forwarded.of(*each), "evaluator") for each in enumerate(evaluators)]
        message = self._ask(pipe, cloudpickle.dumps((self._packed, part, shared)))
        while isinstance(message, _Request):
            with self._device_turn:
                evaluator = evaluators[message.side]
                reply = evaluator._answer_batch(message.observations, message.legal, lambda: None)
            message = self._ask(pipe, pickle.dumps(tuple(reply)))
        if isinstance(message, Failure):
            raise message.error()
        advance(len(part.ids))
        return message

    @staticmethod
    def _ask(pipe: Connection, message: bytes) -> Any:
        try:
            pipe.send_bytes(message)
            return pickle.loads(pipe.recv_bytes())
        except (EOFError, OSError) as error:
            raise Error("a self-play process died; run again to resume") from error


@dataclass
class _Request:
    side: int
    observations: Observations
    legal: NDArray[np.int32] | None


@dataclass
class Forwarded(NetworkEvaluator):
    """One of the trainer's evaluators, as a process sees it."""

    side: int
    canonical: bool
    accelerated = accepts_bytes = _gathers_legal = True
    pipe: ClassVar[Connection]

    @classmethod
    def of(cls, side: int, evaluator: Any) -> Any:
        is_on_device = getattr(evaluator, "accelerated", False)
        return cls(side, evaluator.canonical) if is_on_device else evaluator

    def __call__(self, observations: Observations) -> tuple[Any, Any]:
        return self._answer_batch(observations, None, lambda: None)

    def _answer_batch(
        self,
        observations: Observations,
        legal: NDArray[np.int32] | None,
        meanwhile: Callable[[], None],
    ) -> tuple[Any, Any]:
        """While half of the games wait for their reply, `meanwhile` steps the other half."""
        self.pipe.send_bytes(pickle.dumps(_Request(self.side, observations, legal)))
        try:
            meanwhile()
        finally:  # The trainer cannot finish sending a large reply until it is read.
            reply = pickle.loads(self.pipe.recv_bytes())
        return NewReply(*reply)

    def refresh(self) -> int:
        return 0  # The weights stay as they are until the job has ended.

    def using(self, threads: int) -> AbstractContextManager[None]:
        return nullcontext()


def _serve_trainer(pipe: Connection, lifeline: Connection) -> None:
    """A process's whole life. It leaves Ctrl-C to the trainer, and exits if the trainer is killed.

    The parent's process id would not tell that on Windows, where it never changes.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    Forwarded.pipe = pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(pickle.dumps(run_part(*pickle.loads(pipe.recv_bytes()))))
