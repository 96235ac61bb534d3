"""Runs an `nn.Module` for the search."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pymcts.nn.evaluator_copy import faster_form, inference_copy
from pymcts.nn.evaluator_threads import crew, single_threaded
from pymcts.search.driver import not_a_pair
from pymcts.search.evaluators import NetworkEvaluator, Observations

Reply = tuple[NDArray[np.float32], NDArray[np.float32]]

_ROWS_PER_THREAD = 8  # with fewer, handing them over costs more than it saves


class TorchEvaluator(NetworkEvaluator):
    """Evaluates with a private copy of `module`, which itself is never called or changed.

    The copy runs on `device`, by default the module's own. It is made again before a search if
    the module's weights have changed.
    """

    def __init__(self, module: nn.Module, device: str | torch.device | None = None) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, not {module!r}")
        self._module = module
        weights = self._weights()
        self._device = torch.device(device or (weights[0].device if weights else "cpu"))
        self.accelerated = self._device.type != "cpu"
        self.canonical = getattr(module, "canonical", False) is True
        self._threads = 1
        self._version = 0
        self._copy_weights()

    def refresh(self) -> int:
        # Only the contents can tell: a write through `.data` moves no version counter.
        weights = self._weights()
        if len(weights) != len(self._snapshot) or not all(map(_same, weights, self._snapshot)):
            self._copy_weights()
        return self._version

    @contextmanager
    def using(self, threads: int) -> Iterator[None]:
        self._threads = 1 if self.accelerated else threads
        try:
            with single_threaded():
                yield
        finally:
            self._threads = 1

    def __call__(self, observations: Observations) -> Reply:
        if not self._prepared:
            self._prepare(observations[:2])
            self._prepared = True
        parts = min(self._threads, len(observations) // _ROWS_PER_THREAD)
        if parts < 2:
            return self._evaluate(observations)
        bounds = [len(observations) * part // parts for part in range(parts + 1)]
        pieces = [observations[bounds[part] : bounds[part + 1]] for part in range(parts)]
        logits, values = zip(*crew.map(self._evaluate, pieces), strict=True)
        return np.concatenate(logits), np.concatenate(values)

    def _weights(self) -> list[Tensor]:
        return list(chain(self._module.parameters(), self._module.buffers()))

    def _copy_weights(self) -> None:
        self._net = inference_copy(self._module, self._device)
        self._snapshot = [weight.detach().clone() for weight in self._weights()]
        floats = [w.dtype for w in self._net.parameters() if w.is_floating_point()]
        self._dtype = floats[0] if floats else torch.float32
        self._prepared = False
        self._version += 1

    def _prepare(self, example: Observations) -> None:
        """Waits for the first batch, since only real rows can show that a rewrite is sound."""
        self._net = faster_form(self._net, self._to_tensor(example))

    def _to_tensor(self, observations: Observations) -> Tensor:
        return torch.from_numpy(observations).to(self._device, self._dtype)

    def _evaluate(self, observations: Observations) -> Reply:
        with torch.inference_mode():
            logits, values = tensor_pair(self._net(self._to_tensor(observations)))
            return _to_rows(logits), _to_rows(values)


def tensor_pair(output: object) -> tuple[Tensor, Tensor]:
    if isinstance(output, tuple | list) and len(output) == 2:
        logits, values = output
        if isinstance(logits, Tensor) and isinstance(values, Tensor):
            return logits, values
    raise not_a_pair(output)


def _to_rows(output: Tensor) -> NDArray[np.float32]:
    # A bare squeeze() in the module leaves one row's value without its axis.
    return np.atleast_1d(output.detach().to("cpu", torch.float32).numpy())


def _same(weight: Tensor, snapshot: Tensor) -> bool:
    return weight.device == snapshot.device and torch.equal(weight, snapshot)
