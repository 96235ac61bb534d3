"""An accelerator that takes a fixed time for each call, with the GIL released."""

import time
from contextlib import nullcontext

import torch

import pymcts
from pymcts.nn import CPU
from pymcts.nn.runtimes.accelerator import FixedSizes
from pymcts.search import NetworkEvaluator


class SimulatedAccelerator(NetworkEvaluator):
    """Stages its batches as a real one's are, except that the CPU makes the device's copies too."""

    accelerated = accepts_bytes = True
    canonical = False

    def __init__(self, game: pymcts.Game, seconds: float, most_rows: int) -> None:
        self.calls: list[int] = []
        """The rows of each."""
        self.busy_seconds = 0.0
        self._seconds, self._most_rows = seconds, most_rows
        self._reply = torch.zeros(most_rows, game.num_actions), torch.zeros(most_rows)
        self._sizes = FixedSizes(self._forward, CPU, graphs=False)

    def __call__(self, observations):
        assert len(observations) <= self._most_rows
        self.calls.append(len(observations))
        return self._sizes(observations)

    def _forward(self, observations):
        time.sleep(self._seconds)
        self.busy_seconds += self._seconds  # and not the time that the thread takes to wake
        return self._reply

    def refresh(self) -> int:
        return 0

    def using(self, threads: int):
        return nullcontext()

    def _follow(self, module) -> None:
        pass
