"""Spreading torch's work over the cores."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from pymcts.arguments import whole


def thread_budget(threads: int | None) -> int:
    if threads is not None:
        return whole("threads", threads, 1, 1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def torch_pool(threads: int | None, jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Workers for `jobs` pieces of work at a time, which share `threads` among them.

    These operations are too small for torch to split well: whole jobs side by side are faster.
    """
    threads = thread_budget(threads)
    workers = min(threads, jobs)
    before, each = torch.get_num_threads(), threads // workers
    torch.set_num_threads(each)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
