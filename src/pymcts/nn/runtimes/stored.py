"""Plays the model file of a built-in net in the native runtime, without torch."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pymcts import _core
from pymcts.games import Game
from pymcts.nn.layers.blueprint import lower_stored
from pymcts.nn.layers.layer import Lowered
from pymcts.nn.runtimes.core_net import (
    WORK_PER_THREAD,
    CoreNet,
    check_batch,
    require_native_runtime,
)
from pymcts.nn.runtimes.threaded import Reply, ThreadedEvaluator
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.container import NotContainerError, read_arrays
from pymcts.search.evaluators import NotCoveredError, Observations

_NET = "model.net."


class StoredNet(ThreadedEvaluator):
    """Gives the very answers of a `NativeEvaluator` of the same file's model."""

    _work_per_thread = WORK_PER_THREAD

    def __init__(self, spec: ModelSpec, lowered: Lowered) -> None:
        super().__init__()
        self._spec, self._lowered = spec, lowered
        self._kernel_weights = sum(each.size for each in lowered.parameters if each.ndim == 4)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._spec, self._lowered)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises NotCoveredError for a file that only torch can play, or can tell the fault of."""
        require_native_runtime()
        try:
            file = read_arrays(path, "model", "checkpoint")
        except NotContainerError:
            raise NotCoveredError("it is in another program's format, or is damaged") from None
        try:
            spec = ModelSpec.from_tables({**file.info["model"]})
        except (KeyError, TypeError, ValueError):
            raise NotCoveredError("it does not describe a model") from None
        weights = {k.removeprefix(_NET): v for k, v in file.arrays.items() if k.startswith(_NET)}
        return cls(spec, lower_stored(spec, weights))

    @property
    def multiplications_per_row(self) -> int:
        """Those of its convolutions, which are nearly all."""
        return self._kernel_weights * math.prod(self._lowered.inputs[1:])

    @cached_property
    def _net(self) -> CoreNet:
        """Made only once a game has fitted, so that a false size in a file takes no memory."""
        net = CoreNet()
        net.load(self._lowered)
        return net

    def _evaluate(self, observations: Observations) -> Reply:
        check_batch(observations, self._lowered.inputs)
        return self._net.evaluate(observations)

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        if self._net.can_run_in_engine(game) and not audit:
            return _core.backends.NativeNet(core, canonical, self._net.core)
        return super()._backend(game, core, canonical, audit)
