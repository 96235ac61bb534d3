"""Runs the built-in nets in pymcts's own C++, for the search and for the learner's two passes."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pymcts import _core
from pymcts.games import Game
from pymcts.games.game import value_size
from pymcts.games.native import core_game
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model, Pair
from pymcts.nn.runtimes.base import ModuleEvaluator, to_rows
from pymcts.nn.runtimes.core_net import WORK_PER_THREAD, CoreNet, check_batch
from pymcts.nn.runtimes.lowering import lower
from pymcts.nn.runtimes.threaded import Reply
from pymcts.nn.runtimes.threads import torch_pool
from pymcts.search.evaluators import NotCoveredError, Observations

_CHUNK = 32
"""The rows of a batch that one thread takes through a training pass. It is fixed, so that gradients
are summed in the same order on any number of threads."""
_MOST_GRADIENTS = 2**24
"""How many numbers may wait to be summed. Each thread still gets at least one chunk."""


class NativeEvaluator(ModuleEvaluator):
    """Evaluates a built-in net on the CPU, without torch. Any other module is refused.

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
        self._net: _Net | None = None
        self.refresh()
        if reason := self._mismatch(game):
            raise ValueError(reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._module, self._game)

    def _load(self) -> None:
        module = self._module
        try:
            lowered = lower(module, self._shape)
        except NotCoveredError as error:
            raise NotCoveredError(
                f"the native runtime cannot run this module: {error}. Use the runtime torch"
            ) from None
        self._net = net = self._net or _Net()
        net.load(lowered)
        preprocessed = None
        if isinstance(module, Model) and (module.spec.slap or module.spec.planes):
            preprocessed = module.with_net(net).cpu()
        self._preprocessed = preprocessed  # Set only once, since another thread may be searching.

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
        if isinstance(self._module, Model):
            return super()._mismatch(game)
        lowered = self._net.lowered
        ours = lowered.inputs, lowered.logits, lowered.values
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


class _Net(CoreNet, nn.Module):
    """The C++ net, as a module that can take the place of the one that it was lowered from."""

    @staticmethod
    def _as_array(parameter: Tensor) -> NDArray[np.float32]:
        return to_rows(parameter)

    def forward(self, observations: Tensor) -> Pair:
        logits, values = self.evaluate(observations.numpy())
        return torch.from_numpy(logits), torch.from_numpy(values)


class NativeTraining(_Net):
    """Stands in for the net of `model`, and sends gradients to that net's own parameters.

    It covers the built-in nets without batch norm or dropout. Each backward pass must come before
    the next forward one. `threads()` is its number of threads, which changes no result.
    """

    def __init__(self, model: Model, threads: Callable[[], int]) -> None:
        super().__init__(trainable=True)
        self.load(lower(model, model.spec.observation_shape, training=True))
        self._threads = threads
        self._tapes: list[_core.Tape] = []

    def forward(self, observations: Tensor) -> Pair:
        self.copy_parameters()
        if not torch.is_grad_enabled():
            return super().forward(observations)
        output: Pair = _Passes.apply(self, observations, *self.lowered.parameters)  # type: ignore[no-untyped-call]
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
        parameters, chunks = self.lowered.parameters, range(_chunks(len(logits)))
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
