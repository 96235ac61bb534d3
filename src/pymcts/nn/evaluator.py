"""Runs an `nn.Module` for the search."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pymcts.nn.evaluator_base import ModuleEvaluator, Reply, tensor_pair
from pymcts.nn.evaluator_copy import faster_form, inference_copy
from pymcts.search.evaluators import Observations


class TorchEvaluator(ModuleEvaluator):
    """Evaluates with a private copy of `module`, which itself is never called or changed.

    The copy runs on `device`, by default the module's own. It is made again before a search if
    the module's weights have changed.
    """

    def __init__(self, module: nn.Module, device: str | torch.device | None = None) -> None:
        super().__init__(module)
        weights = self._weights()
        self._device = torch.device(device or (weights[0].device if weights else "cpu"))
        self.accelerated = self._device.type != "cpu"
        self.refresh()

    def __call__(self, observations: Observations) -> Reply:
        if not self._prepared:
            # Not before the first batch, since only real rows can show that a rewrite is sound.
            self._net = faster_form(self._net, self._to_tensor(observations[:2]))
            self._prepared = True
        return super().__call__(observations)

    def _load(self) -> None:
        self._net = inference_copy(self._module, self._device)
        floats = [w.dtype for w in self._net.parameters() if w.is_floating_point()]
        self._dtype = floats[0] if floats else torch.float32
        self._prepared = False

    def _to_tensor(self, observations: Observations) -> Tensor:
        return torch.from_numpy(observations).to(self._device, self._dtype)

    def _evaluate(self, observations: Observations) -> Reply:
        with torch.inference_mode():
            logits, values = tensor_pair(self._net(self._to_tensor(observations)))
            return _to_rows(logits), _to_rows(values)


def _to_rows(output: Tensor) -> NDArray[np.float32]:
    # A bare squeeze() in the module leaves one row's value without its axis.
    return np.atleast_1d(output.detach().to("cpu", torch.float32).numpy())
