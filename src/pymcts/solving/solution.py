"""What `solve` returns, and what each way of searching must offer."""

import math
import time
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Solution:
    actions: list[Any]
    """From the start. For a `Problem`, they are the states on the way, with `state` last."""
    state: Any
    total: float
    """The game's return, with its discount; or the state's score."""
    runners_up: list["Solution"] = field(default_factory=list, repr=False)
    """The next best that were met, the best first."""
    simulations: int = 0
    """How many the whole search spent."""
    interrupted: bool = False
    """Whether Ctrl-C ended it."""


class Allowance:
    """A limit of simulations and one of seconds, either of which may be infinite."""

    def __init__(self, simulations: float, seconds: float) -> None:
        self.simulations, self.seconds = simulations, seconds
        self.spent = 0
        self._began = time.monotonic()

    @property
    def simulations_left(self) -> float:
        return self.simulations - self.spent

    @property
    def seconds_left(self) -> float:
        return self.seconds - (time.monotonic() - self._began)

    @property
    def is_used_up(self) -> bool:
        return self.simulations_left <= 0 or self.seconds_left <= 0

    @property
    def share_used(self) -> float:
        return min(max(self.spent / self.simulations, self._time_used), 1)

    @property
    def expected_simulations(self) -> float:
        """In all, at the pace so far."""
        if math.isinf(self.seconds) or not self.spent:
            return self.simulations
        return min(self.simulations, self.spent / self._time_used)

    @property
    def _time_used(self) -> float:
        return max(time.monotonic() - self._began, 1e-9) / self.seconds


class Solver(Protocol):
    def steps(self) -> Generator[None, None, None]:
        """Spends the allowance, and pauses now and then."""

    def best_total(self) -> float | None:
        """None until there is a solution."""

    def solutions(self) -> list[Solution]:
        """The best first. If it has none, it raises an error that says why."""
