"""A simulated H100. It takes the time that the real one was measured to, and does no work.

The CPU gets streams, events and graphs like those of torch.cuda, so all of pymcts's own Python
runs as it does on a card. A replay only books time on the card, which serves one at a time, and an
event sleeps until that is over. What runs outside a graph really runs, on the CPU.
"""

import threading
import time
from contextlib import contextmanager, nullcontext
from itertools import cycle

import numpy as np
import pytest
import torch

from pymcts.nn.devices import CPU
from pymcts.nn.runtimes import cuda, pytorch
from pymcts.nn.runtimes.accelerator import FixedSizes
from pymcts.training import learner, resolving
from pymcts.training.batches import Batches
from pymcts.training.lanes.jobs import Lane

# Measured on an H100 with torch 2.11, for a fused 4x64 net on a board of 6x7: rows, and seconds.
BATCH = (256, 1024, 2048, 8192), (117e-6, 179e-6, 271e-6, 745e-6)
STEP = (1024, 4096), (1.5e-3, 3.3e-3)
TRANSFERS = 30e-6  # An estimate, for the two copies of a batch.

# The CPU does what a card would do outside graphs, so it gets as many tensors, but narrow ones.
SETTINGS = {"device": "cpu", "runtime": "half", "net.blocks": 4, "net.channels": 8}

_local = threading.local()


class Card:
    def __init__(self) -> None:
        self.batches = self.steps = 0
        self.busy_seconds = 0.0
        self._free_at = 0.0
        self._lock = threading.Lock()

    def book(self, seconds: float) -> float:
        """Returns when that work will be done."""
        with self._lock:
            self._free_at = max(self._free_at, time.perf_counter()) + seconds
            self.busy_seconds += seconds
            return self._free_at


class Stream:
    done_at = 0.0

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def wait_stream(self, other: "Stream") -> None:
        pass


class Event:
    def __init__(self, blocking: bool) -> None:
        self._at = 0.0

    def record(self, stream: Stream) -> None:
        self._at = stream.done_at

    def synchronize(self) -> None:
        if (left := self._at - time.perf_counter()) > 0:
            time.sleep(left)


class Graph:
    """A batch's, if a net answered during its capture, and otherwise a step's."""

    def __init__(self, card: Card, step_rows: int) -> None:
        self._card, self._step_seconds = card, float(np.interp(step_rows, *STEP))

    @contextmanager
    def capturing(self, pool: object, stream: Stream, mode: str):
        self._stream, _local.rows = stream, 0
        yield
        self._batch_seconds = _local.rows and float(np.interp(_local.rows, *BATCH)) + TRANSFERS

    def replay(self) -> None:
        if self._batch_seconds:
            self._card.batches += 1
            self._stream.done_at = self._card.book(self._batch_seconds)
        else:  # The learner's stream has the lower priority, so a batch waits for one step at most.
            self._card.steps += 1
            time.sleep(max(self._stream.done_at - time.perf_counter(), 0) + self._step_seconds / 8)
            self._stream.done_at = self._card.book(self._step_seconds)


def simulate_card(patch: pytest.MonkeyPatch, step_rows: int = 1024) -> Card:
    """Makes the CPU pass for a card, on which every net has equal priors and values of 0."""
    card, streams, default = Card(), cycle([Stream() for _ in range(64)]), Stream()
    interface = {
        "Stream": lambda device, priority: next(streams),
        "Event": Event,
        "CUDAGraph": lambda: Graph(card, step_rows),
        "graph": Graph.capturing,
        "graph_pool_handle": object,
        "stream": lambda _: nullcontext(),
        "current_stream": lambda _=None: default,
    }
    for name, stand_in in interface.items():
        patch.setattr(torch.cpu, name, stand_in, raising=False)

    def new_sizes(runner: pytorch._Runner) -> FixedSizes:
        actions = runner.given.spec.num_actions

        def forward(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            _local.rows = len(rows)
            return torch.zeros(len(rows), actions), torch.zeros(len(rows))

        return FixedSizes(forward, CPU, graphs=True)

    # A step that is not replayed would be the card's work, so it gets only a few rows.
    next_batch = Batches.next
    patch.setattr(Batches, "next", lambda self, window, _: next_batch(self, window, 2))
    patch.setattr(learner.Learner, "try_graph", lambda *_: None)  # A replay here learns nothing.
    record = cuda.CudaStream.record  # It would notice that a replay here writes no reply.
    patch.setattr(cuda.CudaStream, "record", lambda self, work, *_: record(self, work, [], 0))
    always = property(lambda _: True, lambda *_: None)
    patch.setattr(pytorch._Runner, "_new_sizes", new_sizes)
    patch.setattr(pytorch.TorchEvaluator, "accelerated", always)
    patch.setattr(pytorch.TorchEvaluator, "accepts_bytes", always, raising=False)
    patch.setattr(Lane, "accelerated", True)
    patch.setattr(resolving, "choose_device", lambda _: torch.device("cuda"))
    return card
