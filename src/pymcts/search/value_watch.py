"""Notices an evaluator whose values are not in the game's units."""

import math
import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games.game import Game
from pymcts.search.evaluators import Observations

_SLACK = 0.01  # of the range: room for half precision and int8


class ValueWatch:
    """Warns, and does not refuse, since a sound net with a linear value head overshoots too."""

    def __init__(self, game: Game) -> None:
        self._range = game.value_range
        low, high = self._range or (-math.inf, math.inf)
        self._least, self._most = low - _SLACK * (high - low), high + _SLACK * (high - low)

    def taken(self, events: "Iterable[_core.Event]", observations: Observations | None) -> None:
        pass

    def given(self, logits: NDArray[np.float32], values: NDArray[np.float32]) -> None:
        # On a few rows, argmin and argmax take a fraction of the time of min and max.
        if values.item(values.argmin()) < self._least or values.item(values.argmax()) > self._most:
            self._least, self._most = -math.inf, math.inf
            # The text and the place never vary, so Python shows it once and not at every search.
            warnings.warn(
                f"the evaluator gave a value outside the game's value_range {self._range}. It is "
                "used as it is, so it can outweigh a win; squash or rescale the values",
                RuntimeWarning,
                stacklevel=1,
            )
