"""Self-play on the actors of a Ray cluster that the user started.

The games of a dead actor are handed to another one here, and not by Ray's `max_task_retries`. Ray
retries a call only on the same actor. The actors fill the cluster, so one that has lost its node
has nowhere to restart: its call would fail, or wait for a new node while the other actors are idle.
"""

import logging
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import ray
import ray.cloudpickle
from ray.exceptions import RayError, RayTaskError
from torch import nn

from pymcts._support.optional import installed_folders
from pymcts.errors import Error
from pymcts.training.config import WorkersConfig
from pymcts.training.lanes import actor
from pymcts.training.lanes.jobs import Advance, Job, Lane
from pymcts.training.lanes.pool import Pool, split
from pymcts.training.lanes.remote import Failure, PackedLane, pack

log = logging.getLogger("pymcts")

MOST_IDS = 256  # In one part: enough to fill batches, and little to play again after a crash.
MOST_ATTEMPTS = 4  # If this many actors die on one part, the part itself is what kills them.
POLL_SECONDS = 0.01
RESIZE_SECONDS = 2  # How often dead actors are replaced, and new nodes are used.


@dataclass
class Task:
    part: Job
    evaluators: Sequence[Any]
    advance: Advance
    result: Future[Any] = field(default_factory=Future)
    attempts: int = 0


class RayLanes(Pool):
    """Fills the cluster with actors. Each has one call in flight at most, which answers one task.

    A thread hands out the tasks, so that play goes on while the trainer learns. It alone touches
    `_idle` and `_calls`.
    """

    def __init__(self, address: str, machine: Lane, config: WorkersConfig) -> None:
        device = "cuda" if config.actor_gpus else "cpu"
        super().__init__()
        self._game = machine.game
        self._stored_nets: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()
        self._packed = PackedLane.of(replace(machine, threads=config.actor_threads, device=device))
        payload = pickle.dumps(self._packed), _own_modules()
        self._joined = not ray.is_initialized()
        if self._joined:
            _connect(address, config.timeout)
        ray.cloudpickle.register_pickle_by_value(actor)  # type: ignore[no-untyped-call]
        self._config = config
        self._payload = ray.put(payload)
        self._class = ray.remote(actor.Actor).options(
            num_cpus=config.actor_threads, num_gpus=config.actor_gpus
        )
        self._queue: deque[Task] = deque()
        self._idle: list[Any] = []
        self._calls: dict[Any, tuple[Any, Task | None]] = {}  # No task while an actor prepares.
        self.count = self._capacity()
        self._failure: Exception | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._dispatch, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(self._config.timeout)
        if self._joined:
            ray.shutdown()

    def _cut(self, job: Job) -> list[range]:
        """The same number of parts for every actor."""
        actors = max(self.count, 1)
        return split(job.ids, actors * -(-len(job.ids) // (actors * MOST_IDS)))

    def _share(self, job: Job, nets: Sequence[Any]) -> Sequence[Any]:
        return list(map(self._stored, nets))

    def _stored(self, net: Any) -> Any:
        """A module is stored only once, however many jobs it plays."""
        if not isinstance(net, nn.Module):
            return ray.put(pack(net, "evaluator"))
        if net not in self._stored_nets:
            self._stored_nets[net] = ray.put(pack(net, "net"))
        return self._stored_nets[net]

    def _require_same_game(self) -> None:
        self._packed.require_unchanged(self._game)

    def _submit(self, part: Job, shared: Sequence[Any], advance: Advance) -> Future[Any]:
        self._queue.append(task := Task(part, shared, advance))
        # Checked after the append, so that a task cannot slip past a thread that is failing.
        if self._failure:
            raise self._failure
        return task.result

    def _capacity(self) -> int:
        """How many actors the live nodes can hold, up to `workers.actors`."""
        config, total = self._config, 0
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        for resources in (node["Resources"] for node in nodes if node["Alive"]):
            fitting = resources.get("CPU", 0) // config.actor_threads
            if config.actor_gpus:
                fitting = min(fitting, resources.get("GPU", 0) * (1 / config.actor_gpus // 1))
            total += int(fitting)
        return min(total, config.actors or total)

    def _dispatch(self) -> None:
        last_resize, waited = 0.0, 0.0
        try:
            while not self._closed.is_set():
                began = time.monotonic()
                if began - last_resize > RESIZE_SECONDS:
                    self._start_actors()
                    last_resize = time.monotonic()
                self._send_tasks()
                self._receive_answers()
                # Capped, so that a suspended trainer does not blame the cluster when it wakes.
                waited += min(time.monotonic() - began, RESIZE_SECONDS)
                if self._idle or any(task for _, task in self._calls.values()):
                    waited = 0
                elif waited > self._config.timeout:
                    raise Error(self._no_actor_message())
        except Exception as error:
            self._failure = error
            for task in [*self._queue.copy(), *(task for _, task in self._calls.values() if task)]:
                task.result.set_exception(error)
        finally:
            for handle in [*self._idle, *(handle for handle, _ in self._calls.values())]:
                ray.kill(handle)

    def _start_actors(self) -> None:
        """Replaces dead actors, and uses nodes that have joined."""
        self.count, version = self._capacity(), metadata.version("pymcts")
        for _ in range(self.count - len(self._idle) - len(self._calls)):
            handle: Any = self._class.remote()
            self._calls[handle.prepare.remote(version, self._payload)] = handle, None

    def _send_tasks(self) -> None:
        while self._idle and self._queue:
            handle, task = self._idle.pop(), self._queue[0]
            self._calls[handle.play.remote(task.part, *task.evaluators)] = handle, task
            self._queue.popleft().attempts += 1

    def _receive_answers(self) -> None:
        calls = list(self._calls)
        # New tasks do not wake this thread, but only an idle actor could take one.
        timeout = POLL_SECONDS if self._idle else 20 * POLL_SECONDS
        if not calls:
            self._closed.wait(timeout)
        elif ray.wait(calls, timeout=timeout)[0]:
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
            # Idle actors may have died with it. They are pinged, so as to waste no attempt.
            while self._idle:
                suspect = self._idle.pop()
                self._calls[suspect.ping.remote()] = suspect, None
            return
        if task and isinstance(answer, Failure):
            task.result.set_exception(answer.error())
        elif task:
            task.advance(len(task.part.ids))
            task.result.set_result(answer)
        elif answer is not None:
            raise Error(answer)
        self._idle.append(handle)

    def _retry(self, task: Task, error: Exception) -> None:
        ids = f"{task.part.ids[0]} to {task.part.ids[-1]}"
        if task.attempts == MOST_ATTEMPTS:
            raise Error(f"{MOST_ATTEMPTS} Ray actors died on games {ids}. The last: {error}")
        log.warning("a Ray actor died; games %s will be played again", ids)
        self._queue.appendleft(task)

    def _no_actor_message(self) -> str:
        config = self._config
        return (
            f"the Ray cluster ran no actor for {config.timeout:g} s (workers.timeout); each needs "
            f"a node with {config.actor_threads} CPU and {config.actor_gpus:g} GPU free"
        )


def _connect(address: str, timeout: float) -> None:
    """Joins the cluster, or says within `timeout` seconds why it cannot."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    try:
        if address != "auto":
            # Ray itself would retry for minutes, and for "local" would start a cluster.
            socket.create_connection(_host_and_port(address), timeout).close()
        _init_in_thread(address).result(timeout)
    except (OSError, RuntimeError) as error:
        reason = f"no answer in {timeout:g} s" if isinstance(error, TimeoutError) else error
        raise Error(
            f"cannot join a Ray cluster at {address} ({reason}); start one with `ray start --head`"
        ) from error
    if threading.current_thread() is threading.main_thread():
        # Ray's C++ has put a handler in front of Python's, which prints a stack dump.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"a Ray address is HOST:PORT or auto, not {address!r}")


def _init_in_thread(address: str) -> Future[None]:
    """Off the main thread, ray.init can be given up on, and leaves Python's handlers alone."""
    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, logging_level=logging.ERROR)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    threading.Thread(target=join, daemon=True).start()
    return joined


def _own_modules() -> dict[str, bytes]:
    """The source of the user's modules by relative path, for nodes that cannot see these files.

    They are the imported modules that no installer put there, except packages with compiled parts.
    """
    installed = installed_folders()
    packages: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not any(map(Path(file).is_relative_to, installed)):
            path, parts = Path(file), name.split(".")
            parts += ["__init__"] * (path.stem == "__init__")
            if path.is_file() and path.name.partition(".")[0] == parts[-1]:
                packages[parts[0]]["/".join(parts) + path.suffix] = path
    return {
        name: path.read_bytes()
        for package, files in packages.items()
        if package != "pymcts" and all(name.endswith(".py") for name in files)
        for name, path in files.items()
    }
