"""What every way of running an `nn.Module` shares: following its weights."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pymcts.nn.devices import without_autocast
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import attributes_of
from pymcts.nn.runtimes.threaded import ThreadedEvaluator
from pymcts.nn.runtimes.threads import torch_pool, torch_threads
from pymcts.nn.storage.tensors import require_weights


class ModuleEvaluator(ThreadedEvaluator):
    """Runs a private copy or export of `module`, renewed before a search if that has changed.

    A subclass calls `refresh` once it is ready to `_load`.
    """

    _device = torch.device("cpu")
    _pool = torch_pool

    def __init__(self, module: nn.Module) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, not {module!r}")
        super().__init__()
        self._follow(module)
        self._version = 0

    def _follow(self, module: nn.Module) -> None:
        """From the next `refresh` on, it runs this module."""
        require_weights(module)
        self.canonical = getattr(module, "canonical", False) is True
        self._module = module
        self._spec = module.spec if isinstance(module, Model) else None
        self._snapshot: list[Tensor] | None = None
        self._attributes: list[object] = []

    def _switch_to(self, module: nn.Module) -> None:
        """From now on it runs this module. The caller promises that it will not change."""
        self._follow(module)
        self.refresh()

    def refresh(self) -> int:
        # Compare the numbers, since torch's version counters miss a write through `.data`.
        weights, known = self._weights(), self._snapshot
        attributes = attributes_of(self._module)
        with self._own_torch_settings():
            if (
                known is None
                or attributes != self._attributes
                or len(weights) != len(known)
                or not all(map(_same, weights, known))
            ):
                # Take the snapshot first, so that the next call notices a write during `_load`.
                snapshot = [weight.detach().clone() for weight in weights]
                self._load()
                self._snapshot, self._attributes = snapshot, attributes
                self._kernel_weights = sum(w.numel() for w in weights if w.dim() == 4)
                self._version += 1
        return self._version

    @contextmanager
    def using(self, threads: int) -> Iterator[None]:
        with super().using(threads), self._own_torch_settings():
            yield

    @abstractmethod
    def _load(self) -> None:
        """Makes the private copy or export from the module as it is now."""

    @contextmanager
    def _own_torch_settings(self) -> Iterator[None]:
        """Uses one thread, and turns the caller's autocast off.

        An OpenMP team would hang in a forked child, and autocast would not reach the other threads.
        """
        with torch_threads(1), without_autocast(self._device):
            yield

    def _weights(self) -> list[Tensor]:
        return list(chain(self._module.parameters(), self._module.buffers()))


def to_rows(output: Tensor) -> NDArray[np.float32]:
    # A bare squeeze() in the module leaves one row's value without its axis.
    return np.atleast_1d(output.detach().to("cpu", torch.float32).numpy())


def _same(weight: Tensor, snapshot: Tensor) -> bool:
    if (weight.device, weight.dtype) != (snapshot.device, snapshot.dtype):
        return False
    if weight.layout != torch.strided:
        weight, snapshot = weight.to_dense(), snapshot.to_dense()
    return torch.equal(weight, snapshot)
