"""Streams and graphs, for the evaluators and the learner.

A small net's time on a GPU goes on launching kernels, and a graph launches them all at once. With a
stream each, the evaluators and the learner do not wait for each other's kernels.
"""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from pymcts._support.text import first_line
from pymcts.nn.devices import has_graphs
from pymcts.nn.runtimes.checks import Watch

Work = Callable[[], None]

WARM_UP_RUNS = 3  # cuDNN picks its algorithms and allocates in these, which no graph may do.
_STREAMS = 32  # torch hands out this many of one priority, and then the same ones again.
_UNWRITTEN = -12345.678  # marks a result until a graph overwrites it; no net gives this number
_ROWS_WORTH_TUNING = 256  # A smaller batch takes as long as its launches, whatever their kernels.
_ROWS_WORTH_SLEEP = 512  # Waking takes tens of microseconds, so for a smaller batch, busy-wait.


class CaptureError(RuntimeError):
    """Some work cannot run as a graph. The message says why."""


class CaptureLock:
    """Keeps a capture apart from other threads' replays and gradient steps.

    In torch 2.10 and 2.11 a capture puts the device's one random generator into a special mode, in
    which other threads' use of it fails.
    """

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._changed = threading.Condition(self._mutex)
        self._launching: list[int] = []  # threads
        self._capturing: int | None = None
        self.failed_captures = 0

    def __enter__(self) -> None:
        """Many threads may launch at once. Every batch passes here, so it is kept quick."""
        me = threading.get_ident()
        with self._mutex:
            while self._capturing not in (None, me) and me not in self._launching:
                self._changed.wait()
            self._launching.append(me)

    def __exit__(self, *exception: object) -> None:
        with self._mutex:
            self._launching.remove(threading.get_ident())
            if self._capturing is not None:
                self._changed.notify_all()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        me = threading.get_ident()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._capturing is None)
                # Claim the lock before waiting, so that new launches cannot starve the capture.
                self._capturing = me
                self._changed.wait_for(lambda: set(self._launching) <= {me})
            yield
        finally:
            with self._changed:
                if self._capturing == me:
                    self._capturing = None
                self._changed.notify_all()


capture_lock = CaptureLock()


class Stream:
    """For a device without streams or graphs, on which work simply runs when it is called."""

    is_async = False
    """Whether work may return before its copies to and from the host are complete."""

    def record(self, work: Work, results: Sequence[Tensor], rows: int) -> Work:
        """Runs `work`, which writes `results` on the host. Returns the best way to repeat it."""
        work()
        return work

    def run(self, work: Work, meanwhile: Callable[[], object], rows: int) -> None:
        """Returns once the work on so many rows is done. It may call `meanwhile` as it waits."""
        work()

    def catch_up(self) -> None:
        """Orders the stream's later work after all that this thread has queued so far."""


_owners: "WeakValueDictionary[torch.cuda.Stream, CudaStream]" = WeakValueDictionary()


class CudaStream(Stream):
    """A stream that nobody else captures on, and whose graphs are all destroyed together.

    Destroying a graph frees its stream's cuBLAS workspace, which other graphs may still be using.
    """

    is_async = True

    def __init__(self, device: torch.device, graphs: bool, priority: int = -1) -> None:
        """A lower `priority` goes first."""
        self._device = device
        self._cuda = cuda = torch.get_device_module(device)
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._pool = cuda.graph_pool_handle()  # The graphs share memory, since they run in turn.
        self._sleep, self._spin = cuda.Event(blocking=True), cuda.Event(blocking=False)
        self._has_failed = threading.Event()
        if not graphs:
            self._has_failed.set()
        for _ in range(_STREAMS):
            self._stream = cuda.Stream(device, priority=priority)
            if _owners.setdefault(self._stream, self) is self:
                return
        self._give_up(f"{_STREAMS} other evaluators hold all of the device's streams")

    def active(self) -> AbstractContextManager[Any]:
        """This thread's work goes to the stream meanwhile."""
        stream: AbstractContextManager[Any] = self._stream
        return stream

    def record(self, work: Work, results: Sequence[Tensor], rows: int) -> Work:
        with self.tuning(is_worthwhile=rows >= _ROWS_WORTH_TUNING):
            with Watch() as watch:
                self.run(work, tuple, 0)  # If the module itself is faulty, its error arises here.
            if self._has_failed.is_set():
                return work
            try:
                if watch.read:
                    raise CaptureError("its forward reads a tensor's numbers")
                for _ in range(WARM_UP_RUNS - 1):
                    self.run(work, tuple, 0)
                replay = self.capture(work)
                for result in results:
                    result.fill_(_UNWRITTEN)
                self.run(replay, tuple, 0)
                if any((result == _UNWRITTEN).any() for result in results):
                    raise CaptureError("a graph did not bring its results back")
            except CaptureError as error:
                self._give_up(str(error))
                return work
        return replay

    def run(self, work: Work, meanwhile: Callable[[], object], rows: int) -> None:
        done = self._sleep if rows >= _ROWS_WORTH_SLEEP else self._spin
        with self._stream, capture_lock:
            work()
        done.record(self._stream)
        try:
            meanwhile()
        finally:
            done.synchronize()

    @contextmanager
    def tuning(self, is_worthwhile: bool = True) -> Iterator[None]:
        """The block in which to warm up and capture. cuDNN picks its algorithms by timing them.

        It does not if the user wants deterministic results. A timing waits for the whole device,
        which would spoil another thread's capture, so the block holds the capture lock.
        """
        cudnn = torch.backends.cudnn
        with capture_lock.capturing():
            was_tuning, cudnn.benchmark = cudnn.benchmark, is_worthwhile and not cudnn.deterministic
            try:
                yield
            finally:
                cudnn.benchmark = was_tuning

    def capture(self, work: Work) -> Work:
        """Returns what replays `work`, without running it. Call it while `tuning`."""
        self._graphs.append(graph := self._cuda.CUDAGraph())
        try:
            with (
                _without_collection(),
                # In inference mode, torch 2.10 would make the generator's state unchangeable.
                torch.inference_mode(False),
                # This restores the thread's stream afterwards, which a failed capture does not.
                self._cuda.stream(self._stream),
                self._cuda.graph(graph, self._pool, self._stream, "thread_local"),
            ):
                work()
        except RuntimeError as error:
            _renew_generator(self._device)
            capture_lock.failed_captures += 1
            raise CaptureError(first_line(error)) from None
        has_failed = self._has_failed  # Not `self`, which a cycle would keep alive.

        def replay() -> None:
            """Call it while holding `capture_lock`."""
            if has_failed.is_set():  # A failed capture spoils the generator that this graph holds.
                work()
            else:
                graph.replay()

        return replay

    def drop_graphs(self) -> None:
        """The caller must no longer use the replays that `capture` returned."""
        self.finish()
        with capture_lock:
            self._graphs, self._pool = [], self._cuda.graph_pool_handle()

    def catch_up(self) -> None:
        self._stream.wait_stream(self._cuda.current_stream(self._device))

    def finish(self) -> None:
        """Sleeps until the stream's work is done, after which any stream may read its results."""
        self._sleep.record(self._stream)
        self._sleep.synchronize()

    def _give_up(self, cause: str) -> None:
        if not self._has_failed.is_set():
            self._has_failed.set()
            warnings.warn(f"this module runs without CUDA graphs: {cause}", stacklevel=1)


def open_stream(device: torch.device, graphs: bool) -> Stream:
    return CudaStream(device, graphs) if has_graphs(device) else Stream()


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
    generator = torch.get_device_module(device).default_generators[device.index]
    generator.graphsafe_set_state(generator.clone_state())
