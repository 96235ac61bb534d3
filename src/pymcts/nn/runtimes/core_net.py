"""The C++ net that runs a list of layers. It needs no torch."""

import math

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games import Game
from pymcts.games.native import NativeGame
from pymcts.nn.layers.layer import Lowered, Weights
from pymcts.nn.runtimes.threaded import Reply
from pymcts.search.evaluators import NotCoveredError, Observations

WORK_PER_THREAD = 12e6


def require_native_runtime() -> None:
    if not _core.instruction_sets():
        raise NotCoveredError("this build has no native runtime, which needs gcc or clang")


class CoreNet:
    lowered: Lowered

    def __init__(self, trainable: bool = False) -> None:
        super().__init__()
        require_native_runtime()
        self.core = _core.NativeNet(_core.instruction_sets()[0], trainable)

    def load(self, lowered: Lowered) -> None:
        inputs = math.prod(lowered.inputs)
        self._architecture = _core.Architecture(inputs, lowered.layers, *lowered.outputs)
        self.lowered, self._lowered_parameters = lowered, lowered.parameters
        self.copy_parameters()

    def copy_parameters(self) -> None:
        self.core.load(self._architecture, list(map(self._as_array, self._lowered_parameters)))

    def new_reply(self, rows: int) -> Reply:
        logits, values = self.lowered.output_shapes
        return np.empty((rows, *logits), np.float32), np.empty((rows, *values), np.float32)

    def evaluate(self, observations: Observations) -> Reply:
        reply = self.new_reply(len(observations))
        self.core.evaluate(observations, *reply)
        return reply

    def can_run_in_engine(self, game: Game) -> bool:
        """Otherwise Python has to see each batch. The answers are the same either way.

        A Python game keeps the engine to one thread. Python also clips values to a game's range,
        and refuses probabilities in the place of logits.
        """
        logits, values = map(self.lowered.bounds, self.lowered.outputs)
        ours, theirs = np.array([values, game.value_range or (-math.inf, math.inf)], np.float32)
        is_in_range = theirs[0] <= ours[0] and ours[1] <= theirs[1]
        return isinstance(game, NativeGame) and bool(is_in_range) and logits[0] < 0

    @staticmethod
    def _as_array(parameter: Weights) -> NDArray[np.float32]:
        return np.asarray(parameter, np.float32)


def check_batch(observations: Observations, shape: tuple[int, ...]) -> None:
    if observations.shape[1:] != shape:
        raise ValueError(
            f"expected a batch of observations of shape {shape}, "
            f"not an array of shape {observations.shape}"
        )
