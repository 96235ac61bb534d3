"""What every runtime shares: fitting a model to a game, and splitting a batch between threads."""

import math
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pymcts._support.arguments import whole
from pymcts.games import Game
from pymcts.games.environment import with_channels
from pymcts.nn.runtimes.komi import for_komi
from pymcts.nn.runtimes.pool import Pool
from pymcts.nn.spec import ModelSpec
from pymcts.search.evaluators import NetworkEvaluator, Observations

Reply = tuple[NDArray[np.float32], NDArray[np.float32]]

_ROWS_PER_THREAD = 8  # enough to repay handing them to another thread, even with a small net


class ThreadedEvaluator(NetworkEvaluator):
    """Its weights never change, unless a subclass has its own `refresh`. It needs no torch."""

    _pool = Pool()
    _spec: ModelSpec | None = None
    _kernel_weights = 0
    """How many weights its convolutions have."""
    _work_per_thread = 48e6
    """So many multiplications are worth handing to another thread, however few rows they are."""

    def __init__(self) -> None:
        self._blocks: list[tuple[int, int]] = []
        """For each open `using` block: the thread that opened it, and how many it may use."""

    def refresh(self) -> int:
        return 1

    @contextmanager
    def using(self, threads: int) -> Iterator[None]:
        threads = whole("threads", threads, 1, 1024)
        block = threading.get_ident(), 1 if self.accelerated else threads
        self._blocks.append(block)
        try:
            yield
        finally:
            self._blocks.remove(block)

    def __call__(self, observations: Observations) -> Reply:
        observations = np.ascontiguousarray(observations, np.float32)
        rows = len(observations)
        threads = dict(self._blocks).get(threading.get_ident(), 1)
        parts = min(threads, rows // self._rows_per_thread(observations))
        if parts < 2:
            return self._evaluate(observations)
        bounds = [rows * part // parts for part in range(parts + 1)]
        pieces = [observations[start:stop] for start, stop in pairwise(bounds)]
        logits, values = zip(*self._pool.map(self._evaluate, pieces), strict=True)
        return np.concatenate(logits), np.concatenate(values)

    @abstractmethod
    def _evaluate(self, observations: Observations) -> Reply:
        """On the CPU, several threads call this at once."""

    def _for_game(self, game: Game) -> tuple[Game, NetworkEvaluator]:
        """An environment takes the model's order of axes, and a Go model the game's komi."""
        if self._spec is None:
            return game, self
        game = with_channels(game, self._spec.channels_last)
        return game, for_komi(self, self._spec.game, game)

    def _mismatch(self, game: Game) -> str | None:
        return self._spec.mismatch(game) if self._spec else None

    def _rows_per_thread(self, observations: Observations) -> int:
        """From the net's size. A timing would split batches, and so round, differently each run."""
        multiplications = self._kernel_weights * math.prod(observations.shape[2:])
        return min(_ROWS_PER_THREAD, math.ceil(self._work_per_thread / max(multiplications, 1)))
