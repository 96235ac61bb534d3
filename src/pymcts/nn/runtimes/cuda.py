"""An evaluator's CUDA stream and graphs.

A small net's time on a GPU goes on launching kernels, and a graph launches them all at once. With a
stream of its own, an evaluator does not wait for the learner's kernels.
"""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from pymcts._support.text import first_line
from pymcts.nn.model import Pair
from pymcts.nn.runtimes.checks import Watch

Work = Callable[[], Pair]

_WARM_UP_RUNS = 3  # cuDNN picks its algorithms and allocates in these, which no graph may do.
_STREAMS = 32  # torch hands out this many of one priority, and then the same ones again.
_ROWS_WORTH_SLEEP = 512  # Waking takes tens of microseconds, so a smaller batch is spun for.


class CaptureLock:
    """Keeps a capture apart from other threads' replays and gradient steps.

    In torch 2.10 and 2.11 a capture marks the device's one generator, and those then fail on it.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._launching: list[int] = []  # threads
        self._capturing: int | None = None

    @contextmanager
    def launching(self) -> Iterator[None]:
        me = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._capturing in (None, me) or me in self._launching)
            self._launching.append(me)
        try:
            yield
        finally:
            with self._changed:
                self._launching.remove(me)
                self._changed.notify_all()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        me = threading.get_ident()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._capturing is None)
                self._capturing = me  # Already, so that a busy learner cannot keep it waiting.
                self._changed.wait_for(lambda: set(self._launching) <= {me})
            yield
        finally:
            with self._changed:
                if self._capturing == me:
                    self._capturing = None
                self._changed.notify_all()


captures = CaptureLock()

_owners: "WeakValueDictionary[torch.cuda.Stream, CudaStream]" = WeakValueDictionary()


class CudaStream:
    """Destroying a graph frees its stream's cuBLAS workspace, which other graphs may still use.

    So no other evaluator captures on this stream, and its graphs all die together.
    """

    def __init__(self, device: torch.device, graphs: bool) -> None:
        self._device = device
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._pool = torch.cuda.graph_pool_handle()  # One memory serves all: they never overlap.
        self._has_failed = threading.Event()
        if not graphs:
            self._has_failed.set()
        for _ in range(_STREAMS):
            self._stream = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]
            if _owners.setdefault(self._stream, self) is self:
                return
        self._give_up(f"{_STREAMS} other evaluators hold all of the device's streams")

    @contextmanager
    def active(self) -> Iterator[None]:
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            yield

    def record(self, work: Work) -> Work:
        """Captures `work` as a graph, and returns what replays it. Call it while `active`."""
        if self._has_failed.is_set():
            return work
        with Watch() as watch:
            work()  # An error of the module's own leaves here.
        if watch.read:
            self._give_up("its forward reads a tensor's numbers")
            return work
        for _ in range(_WARM_UP_RUNS):
            work()
        self._graphs.append(graph := torch.cuda.CUDAGraph())
        with captures.capturing(), _without_collection():
            try:
                with (
                    torch.cuda.stream(self._stream),  # A failed capture would not leave it.
                    torch.cuda.graph(graph, self._pool, self._stream, "thread_local"),
                ):
                    results = work()
            except RuntimeError as error:
                _renew_generator(self._device)
                self._give_up(first_line(error))
                return work
        has_failed = self._has_failed  # Not `self`, which a cycle would keep alive.

        def replay() -> Pair:
            if has_failed.is_set():  # The graph still holds the generator that the failure spoiled.
                return work()
            with captures.launching():
                graph.replay()
            return results

        return replay

    def fetch(self, logits: Tensor, values: Tensor) -> Pair:
        """Copies both to new pinned memory, and waits once."""
        reply = logits.to("cpu", non_blocking=True), values.to("cpu", non_blocking=True)
        arrived = torch.cuda.Event(blocking=len(logits) >= _ROWS_WORTH_SLEEP)  # type: ignore[no-untyped-call]
        arrived.record(self._stream)
        arrived.synchronize()
        return reply

    def catch_up(self) -> None:
        """Orders its later work after all that this thread has queued on the device so far."""
        self._stream.wait_stream(torch.cuda.current_stream(self._device))

    def _give_up(self, cause: str) -> None:
        if not self._has_failed.is_set():
            self._has_failed.set()
            warnings.warn(f"this module runs without CUDA graphs: {cause}", stacklevel=1)


@contextmanager
def _without_collection() -> Iterator[None]:
    """The collector could destroy an old graph, which CUDA refuses during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _renew_generator(device: torch.device) -> None:
    """After a failed capture, torch 2.10 and 2.11 would refuse every later draw, as in dropout."""
    generator = torch.cuda.default_generators[device.index]
    generator.graphsafe_set_state(generator.clone_state())
