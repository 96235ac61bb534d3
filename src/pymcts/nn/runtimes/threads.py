"""Inference on the CPU, as one single-threaded caller on each core.

That is faster for small networks than one caller with an OpenMP team, and it keeps its speed when
another process is busy, where a team spins waiting for the member that was put off its core.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import torch

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Lets torch use `count` threads inside the block, and then restores the caller's number."""
    before = torch.get_num_threads()
    if before != count:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)


class _Pool:
    """Threads that are kept, because torch never frees the memory that it takes for a new thread.

    An Executor would not do: it refuses work as soon as the main thread has ended.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any]] = SimpleQueue()
        self._size = 0

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Applies `function` to all the items at once. The caller takes the first."""
        while self._size < len(items) - 1:
            self._size += 1
            ready = threading.Event()
            threading.Thread(
                target=self._serve, args=[ready], name="pymcts-inference", daemon=True
            ).start()
            ready.wait()
        futures: list[Future[_Result]] = [Future() for _ in items[1:]]
        for future, item in zip(futures, items[1:], strict=True):
            self._jobs.put((future, function, item))
        try:
            first = function(items[0])
        finally:
            with suppress(Empty):  # The caller does the jobs that no thread has started yet.
                while True:
                    self._work(*self._jobs.get_nowait())
            for future in futures:
                future.exception()  # waits, so that no job outlasts an error of the caller's
        return [first] + [future.result() for future in futures]

    def _serve(self, ready: threading.Event) -> None:
        # At its first use of torch, a thread adopts the thread count that any thread set last. So
        # get that first use over with, and then set the count. The caller waits for `ready`, so
        # that its own count, which it restores later, is the one that was set last.
        torch.get_num_threads()
        torch.set_num_threads(1)
        ready.set()
        while True:
            self._work(*self._jobs.get())

    @staticmethod
    def _work(future: Future[Any], function: Callable[[Any], Any], item: Any) -> None:
        try:
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)


pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(pool))
