"""Self-play on the actors of a Ray cluster."""

import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

import ray
import ray.cloudpickle
from ray.exceptions import RayError, RayTaskError

from pymcts.errors import Error
from pymcts.games import Game
from pymcts.training.config import WorkersConfig
from pymcts.training.workers import actor
from pymcts.training.workers.connection import connect
from pymcts.training.workers.jobs import Job
from pymcts.training.workers.remote import RemoteWorkers
from pymcts.training.workers.shipment import Shipment

log = logging.getLogger("pymcts")

MOST_ATTEMPTS = 4  # A part that outlives no actor is what kills them.
POLL_SECONDS = 0.01
CENSUS_SECONDS = 2


@dataclass
class Task:
    part: Job
    parcels: Sequence[Any]
    result: Future[Any] = field(default_factory=Future)
    attempts: int = 0


class RayActors(RemoteWorkers):
    """Fills the cluster with actors. Each has one call in flight at most, which answers one task.

    A thread hands out the tasks, so that play goes on while the trainer learns. It alone touches
    `_idle` and `_calls`.
    """

    def __init__(
        self, address: str, game: Game, config: WorkersConfig, runtime: str = "torch"
    ) -> None:
        super().__init__(game)
        self._runtime = runtime
        shipment = pickle.dumps(Shipment.of(self._packed))
        self._joined = not ray.is_initialized()
        if self._joined:
            connect(address, config.timeout)
        ray.cloudpickle.register_pickle_by_value(actor)  # type: ignore[no-untyped-call]
        self._config = config
        self._shipment = ray.put(shipment)
        self._class = ray.remote(actor.Actor).options(
            num_cpus=config.actor_threads, num_gpus=config.actor_gpus
        )
        self._queue: deque[Task] = deque()
        self._idle: list[Any] = []
        self._calls: dict[Any, tuple[Any, Task | None]] = {}  # No task while an actor prepares.
        self._wanted = self._capacity()
        self._failure: Exception | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(self._config.timeout)
        if self._joined:
            ray.shutdown()

    def _slots(self) -> int:
        return max(self._wanted, 1)

    def _store(self, content: bytes) -> Any:
        return ray.put(content)

    def _submit(self, part: Job, parcels: Sequence[Any]) -> Future[Any]:
        self._queue.append(task := Task(part, parcels))
        if self._failure:  # Checked second: either this or the failing thread sees the task.
            raise self._failure
        return task.result

    def _capacity(self) -> int:
        config, total = self._config, 0
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        for resources in (node["Resources"] for node in nodes if node["Alive"]):
            fitting = resources.get("CPU", 0) // config.actor_threads
            if config.actor_gpus:
                fitting = min(fitting, resources.get("GPU", 0) * (1 / config.actor_gpus // 1))
            total += int(fitting)
        return min(total, config.actors or total)

    def _dispatch(self) -> None:
        last_census, waited = 0.0, 0.0
        try:
            while not self._closed.is_set():
                began = time.monotonic()
                if began - last_census > CENSUS_SECONDS:
                    self._recruit()
                    last_census = time.monotonic()
                self._hand_out()
                self._take_in()
                # Capped, so that a suspended trainer does not blame the cluster when it wakes.
                waited += min(time.monotonic() - began, CENSUS_SECONDS)
                if self._idle or any(task for _, task in self._calls.values()):
                    waited = 0
                elif waited > self._config.timeout:
                    raise Error(self._no_actor())
        except Exception as error:
            self._failure = error
            for task in [*self._queue.copy(), *(task for _, task in self._calls.values() if task)]:
                task.result.set_exception(error)
        finally:
            for handle in [*self._idle, *(handle for handle, _ in self._calls.values())]:
                ray.kill(handle)

    def _recruit(self) -> None:
        """Replaces dead actors, and uses nodes that have joined."""
        config, version = self._config, metadata.version("pymcts")
        self._wanted = self._capacity()
        for _ in range(self._wanted - len(self._idle) - len(self._calls)):
            handle: Any = self._class.remote()
            device = "cuda" if config.actor_gpus else "cpu"
            call = handle.prepare.remote(
                version, self._shipment, config.actor_threads, device, self._runtime
            )
            self._calls[call] = handle, None

    def _hand_out(self) -> None:
        while self._idle and self._queue:
            handle, task = self._idle.pop(), self._queue[0]
            self._calls[handle.play.remote(task.part, *task.parcels)] = handle, task
            self._queue.popleft().attempts += 1

    def _take_in(self) -> None:
        calls = list(self._calls)
        # New tasks do not wake this thread, but only an idle actor could take one.
        patience = POLL_SECONDS if self._idle else 20 * POLL_SECONDS
        if not calls:
            self._closed.wait(patience)
        elif ray.wait(calls, timeout=patience)[0]:
            for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                self._receive(call)
                del self._calls[call]

    def _receive(self, call: Any) -> None:
        handle, task = self._calls[call]
        try:
            answer = ray.get(call)
        except RayTaskError:
            raise
        except RayError as error:  # The actor, its node or its answer is gone.
            ray.kill(handle)
            if task:
                self._retry(task, error)
            while self._idle:  # They may have died with it, and would use up the task's attempts.
                suspect = self._idle.pop()
                self._calls[suspect.ping.remote()] = suspect, None
            return
        if task:
            task.result.set_result(answer)
        elif answer is not None:
            raise Error(answer) if isinstance(answer, str) else answer.error()
        self._idle.append(handle)

    def _retry(self, task: Task, error: Exception) -> None:
        ids = f"{task.part.ids[0]} to {task.part.ids[-1]}"
        if task.attempts == MOST_ATTEMPTS:
            raise Error(f"{MOST_ATTEMPTS} Ray actors died on games {ids}. The last: {error}")
        log.warning("a Ray actor died; games %s will be played again", ids)
        self._queue.appendleft(task)

    def _no_actor(self) -> str:
        config = self._config
        return (
            f"the Ray cluster ran no actor for {config.timeout:g} s (workers.timeout); each needs "
            f"a node with {config.actor_threads} CPU and {config.actor_gpus:g} GPU free"
        )
