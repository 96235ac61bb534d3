"""Runs a lowered net in pymcts's own C++, for the search and for the learner's two passes."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pymcts import _core
from pymcts.games import Game
from pymcts.games.game import value_size
from pymcts.games.native import core_game
from pymcts.games.registry import describe_game
from pymcts.nn.layers.layer import Target
from pymcts.nn.layers.lowering import lower, preprocesses, record_once, with_net
from pymcts.nn.model import Model, Pair
from pymcts.nn.runtimes.base import ModuleEvaluator, to_rows
from pymcts.nn.runtimes.copying import float32_twin
from pymcts.nn.runtimes.core_net import WORK_PER_THREAD, CoreNet, check_batch
from pymcts.nn.runtimes.threaded import Reply
from pymcts.nn.runtimes.threads import torch_pool
from pymcts.search.evaluators import NotCoveredError, Observations

_CHUNK = 32
"""The rows of a batch that one thread takes through a training pass. It is fixed, so that gradients
are summed in the same order on any number of threads."""
_MOST_GRADIENTS = 2**24
"""How many numbers may wait to be summed. Each thread still gets at least one chunk."""


class NativeEvaluator(ModuleEvaluator):
    """Evaluates a module on the CPU, in pymcts's own C++. ValueError says why if it cannot.

    Its weights are copied in again before a search if they have changed. A position's evaluation
    does not depend on the rest of its batch.
    """

    _work_per_thread = WORK_PER_THREAD

    def __init__(self, module: nn.Module, game: Game) -> None:
        super().__init__(module)
        core_game(game)  # refuses what is no sound game
        if reason := super()._mismatch(game):
            raise ValueError(reason)
        self._game, self._shape = game, tuple(map(int, game.observation_shape))
        self._net: NativeModule | None = None
        self.refresh()
        if reason := self._mismatch(game):
            raise ValueError(reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._module, self._game)

    def _load(self) -> None:
        module = float32_twin(self._module)
        try:
            lowered = lower(module, self._shape, "native")
        except NotCoveredError as error:
            raise NotCoveredError(
                f"the native runtime cannot run this module: {error}. Use the runtime torch"
            ) from error
        self._net = net = self._net or NativeModule()
        net.load(lowered)
        # In one assignment, since another thread may be searching.
        self._preprocessed = with_net(module, net).cpu() if preprocesses(module) else None

    def _evaluate(self, observations: Observations) -> Reply:
        assert self._net is not None
        check_batch(observations, self._shape)
        if self._preprocessed is None:
            return self._net.evaluate(observations)
        with torch.inference_mode():
            logits, values = self._preprocessed(torch.tensor(observations))
        return to_rows(logits), to_rows(values)

    def _mismatch(self, game: Game) -> str | None:
        assert self._net is not None
        if (reason := super()._mismatch(game)) or self._preprocessed:
            return reason
        lowered = self._net.lowered
        ours = lowered.inputs, *map(math.prod, lowered.output_shapes)
        theirs = tuple(game.observation_shape), game.num_actions, value_size(game)
        if ours == theirs:
            return None
        return (
            f"the net's observation shape, actions and values are {ours}; "
            f"those of {describe_game(game)} are {theirs}"
        )

    def _backend(self, game: Game, core: _core.Game, canonical: bool, audit: bool) -> _core.Backend:
        """The net runs inside the engine, unless Python has to see each batch.

        That is so for an audit; for SLAP's preprocessing, which runs in torch; and for a subclass,
        which may change the answers.
        """
        assert self._net is not None
        is_bare = type(self).__call__ is NativeEvaluator.__call__ and not self._preprocessed
        if is_bare and self._net.can_run_in_engine(game) and not audit:
            return _core.backends.NativeNet(core, canonical, self._net.core)
        return super()._backend(game, core, canonical, audit)


class NativeModule(CoreNet, nn.Module):
    """The C++ net, as a module that can take the place of the one that it was lowered from."""

    @staticmethod
    def _as_array(parameter: Tensor) -> NDArray[np.float32]:
        return to_rows(parameter)

    def forward(self, observations: Tensor) -> Pair:
        logits, values = self.evaluate(observations.numpy())
        return torch.from_numpy(logits), torch.from_numpy(values)


class NativeTraining(NativeModule):
    """Stands in for the net of `model`, and sends gradients to that net's own parameters.

    Each backward pass must come before the next forward one. `threads()` is its number of threads,
    which changes no result.
    """

    def __init__(self, model: Model, threads: Callable[[], int]) -> None:
        super().__init__(trainable=True)
        self._model, self._threads = (model,), threads  # In a tuple, it is no part of this module.
        self._tapes: list[_core.Tape] = []
        if model.spec.net is not None:
            self.load(lower(model.train(), model.spec.observation_shape, "training"))

    def forward(self, observations: Tensor) -> Pair:
        (model,) = self._model
        if model.spec.net is not None:  # Its list holds views of its parameters.
            self.copy_parameters()
        else:  # A user's forward runs in every step, since it may compute weights, or change.
            net = model.net.train(self.training)
            target: Target = "training" if self.training else "native"
            try:
                self.load(record_once(net, model.spec.net_sizes().inputs, target))
            except NotCoveredError:
                return cast(Pair, net(observations))
        if not (torch.is_grad_enabled() and self.training):
            return super().forward(observations)
        output: Pair = _Passes.apply(self, observations, *self._lowered_parameters)  # type: ignore[no-untyped-call]
        return output

    def forward_pass(self, observations: Observations) -> Reply:
        logits, values = self.new_reply(len(observations))
        self._tapes += (_core.Tape() for _ in range(len(self._tapes), _chunks(len(logits))))

        def run(chunk: int, rows: slice) -> None:
            self.core.forward(observations[rows], logits[rows], values[rows], self._tapes[chunk])

        self._for_each_chunk(range(_chunks(len(logits))), run)
        return logits, values

    def backward_pass(self, logits: NDArray[Any], values: NDArray[Any]) -> list[Tensor]:
        """From the gradients of the outputs, to that of each parameter."""
        parameters, chunks = self._lowered_parameters, range(_chunks(len(logits)))
        sizes = [each.numel() for each in parameters]
        total = np.zeros(sum(sizes), np.float32)
        at_once = min(max(_MOST_GRADIENTS // total.size, self._threads()), len(chunks))
        gradients = np.empty((at_once, total.size), np.float32)

        def run(chunk: int, rows: slice) -> None:
            out = gradients[chunk % at_once]
            self.core.backward(self._tapes[chunk], logits[rows], values[rows], out)

        for first in chunks[::at_once]:
            self._for_each_chunk(some := chunks[first : first + at_once], run)
            for gradient in gradients[: len(some)]:
                total += gradient
        ends = pairwise(accumulate(sizes, initial=0))
        return [
            torch.from_numpy(total[start:stop].reshape(each.shape))
            for (start, stop), each in zip(ends, parameters, strict=True)
        ]

    def _for_each_chunk(self, chunks: range, run: Callable[[int, slice], None]) -> None:
        def run_all(share: range) -> None:
            for chunk in share:
                run(chunk, slice(chunk * _CHUNK, (chunk + 1) * _CHUNK))

        threads = min(self._threads(), len(chunks))
        ends = [len(chunks) * thread // threads for thread in range(threads + 1)]
        torch_pool.map(run_all, [chunks[start:stop] for start, stop in pairwise(ends)])


def _chunks(rows: int) -> int:
    return -(-rows // _CHUNK)


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, net: NativeTraining, observations: Tensor, *_: Tensor) -> Pair:
        context.net = net
        logits, values = net.forward_pass(observations.numpy())
        return torch.from_numpy(logits), torch.from_numpy(values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.net.backward_pass(*(each.numpy() for each in gradients))
