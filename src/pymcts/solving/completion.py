"""Evaluators that value a position by completing it, and the rule for searching with them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.search import PUCT
from pymcts.search.evaluators import Observations
from pymcts.search.settings import core_rule


class Completed(NamedTuple):
    logits: NDArray[np.float32]  # [rows, actions]
    values: NDArray[np.float32]  # [rows]: the total of each row's completion
    solutions: NDArray[np.int64]  # [N, plies]: the completions that are new, from the start
    totals: NDArray[np.float64]  # [N]


class Completer(ABC):
    """Each of its values is the total of a real solution, in a unit that makes it about 1."""

    @abstractmethod
    def __call__(self, observations: Observations) -> Completed:
        """It may raise TimeoutError, which ends the search with the best so far."""


@dataclass(frozen=True)
class Maximum(PUCT):
    """Backs up the best return, not the mean: src/cpp/search/rules/maximum.h."""

    c: float = 1.0
    root_factor: float = 1.0
    fpu: float = 0.1
    width: float = 0.02
    """A total that is this far under the best below its parent has the lowest Q."""


@core_rule.register
def _maximum(rule: Maximum) -> _core.Maximum:
    core = _core.Maximum()
    core.c, core.root_factor, core.width, core.fpu = rule.c, rule.root_factor, rule.width, rule.fpu
    return core
