"""Threads that evaluate the parts of a batch."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Pool:
    """Threads that are kept, because torch never frees the memory that it takes for a new thread.

    An Executor would not do: it refuses work as soon as the main thread has ended.
    """

    def __init__(self, prepare: Callable[[], None] = lambda: None) -> None:
        """Each new thread calls `prepare`, while the caller of `map` waits."""
        self._prepare = prepare
        self._forget_threads()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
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
        self._prepare()
        ready.set()
        while True:
            self._work(*self._jobs.get())

    @staticmethod
    def _work(future: Future[Any], function: Callable[[Any], Any], item: Any) -> None:
        try:
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)
