"""How long a run goes on, and what its learning rate is multiplied by along the way."""

import math
import statistics
import time
from dataclasses import dataclass, field

from pymcts.training.config import OptimizerConfig


class Budget:
    """`iterations` in all, or `minutes` from now in a run that has already used `spent` seconds."""

    def __init__(self, iterations: int | None, minutes: float | None, spent: float) -> None:
        self.iterations = iterations
        self._start = time.monotonic() - spent
        self._limit = math.inf if minutes is None else spent + 60 * minutes

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def used(self, iterations_done: float) -> float:
        """The share of the whole run that is behind."""
        share = iterations_done / self.iterations if self.iterations else self.seconds / self._limit
        return min(share, 1)

    def allows(self, iteration: int, expected_seconds: float) -> bool:
        if self.iterations is not None:
            return iteration <= self.iterations
        return not expected_seconds or self.seconds + expected_seconds <= self._limit


def decay(config: OptimizerConfig, used: float) -> float:
    """1 until `decay_from` of the budget is used, then falling to `final_multiplier`."""
    if config.schedule not in ("linear", "cosine"):
        return 1
    along = max(used - config.decay_from, 0) / (1 - config.decay_from)
    fallen = along if config.schedule == "linear" else (1 - math.cos(math.pi * along)) / 2
    return 1 - fallen * (1 - config.final_multiplier)


@dataclass
class Halving:
    """Halves when the loss on fresh games rises by three standard errors between two periods."""

    multiplier: float = 1
    earlier_mean: float | None = None
    losses: list[float] = field(default_factory=list)

    def record(self, loss: float, period: int) -> None:
        self.losses.append(loss)
        if len(self.losses) < period:
            return
        mean, error = statistics.fmean(self.losses), statistics.pstdev(self.losses) / period**0.5
        if self.earlier_mean is not None and mean - self.earlier_mean > 3 * error:
            self.multiplier /= 2
        self.earlier_mean, self.losses = mean, []
