"""Runs torch on the CPU as one single-threaded caller on each core.

That is faster for small networks than one caller with an OpenMP team, and it keeps its speed when
another process is busy, where a team spins waiting for the member that was put off its core.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pymcts.nn.runtimes.pool import Pool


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


def _use_one_thread() -> None:
    # At its first use of torch, a thread adopts the thread count that any thread set last. So get
    # that first use over with, and then set the count. The pool's caller waits for this, so that
    # its own count, which it restores later, is the one that was set last.
    torch.get_num_threads()
    torch.set_num_threads(1)


torch_pool = Pool(_use_one_thread)
