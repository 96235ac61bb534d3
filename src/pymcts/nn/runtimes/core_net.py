"""The C++ net that runs a list of layers. It needs no torch."""

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games import Game
from pymcts.games.native import NativeGame
from pymcts.nn.runtimes.layers import Lowered, Weights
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
        layers = [_core.LayerSpec(**vars(layer)) for layer in lowered.layers]
        *logits, values = lowered.outputs
        self._architecture = _core.Architecture(lowered.inputs, layers, logits, values)
        self.lowered = lowered
        self.copy_parameters()

    def copy_parameters(self) -> None:
        self.core.load(self._architecture, list(map(self._as_array, self.lowered.parameters)))

    def new_reply(self, rows: int) -> Reply:
        sizes = self.lowered.logits, self.lowered.values
        return np.empty((rows, sizes[0]), np.float32), np.empty((rows, sizes[1]), np.float32)

    def evaluate(self, observations: Observations) -> Reply:
        reply = self.new_reply(len(observations))
        self.core.evaluate(observations, *reply)
        return reply

    def can_run_in_engine(self, game: Game) -> bool:
        """Otherwise Python has to see each batch. The answers are the same either way.

        A Python game keeps the engine to one thread, and Python clips values to a game's range.
        """
        ours, theirs = self.lowered.value_range, game.value_range
        is_in_range = theirs is None or (ours and theirs[0] <= ours[0] and ours[1] <= theirs[1])
        return isinstance(game, NativeGame) and bool(is_in_range)

    @staticmethod
    def _as_array(parameter: Weights) -> NDArray[np.float32]:
        return np.asarray(parameter, np.float32)


def check_batch(observations: Observations, shape: tuple[int, ...]) -> None:
    if observations.shape[1:] != shape:
        raise ValueError(
            f"expected a batch of observations of shape {shape}, "
            f"not an array of shape {observations.shape}"
        )
