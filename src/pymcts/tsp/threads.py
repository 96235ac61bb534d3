"""Spreading torch's work over the cores."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from pymcts._support.arguments import whole
from pymcts.search import available_cores


@contextmanager
def torch_pool(threads: int | None, jobs: int) -> Iterator[ThreadPoolExecutor]:
    """Workers for `jobs` pieces of work at a time, which share `threads` among them.

    These operations are too small for torch to split well: whole jobs side by side are faster.
    """
    threads = available_cores() if threads is None else whole("threads", threads, 1, 1024)
    workers = min(threads, jobs)
    before, each = torch.get_num_threads(), threads // workers
    torch.set_num_threads(each)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
