"""Runs an `nn.Module` for the search."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from pymcts.arguments import flag
from pymcts.nn.evaluator_base import ModuleEvaluator, Reply, tensor_pair, to_rows
from pymcts.nn.evaluator_copy import faster_form, inference_copy
from pymcts.nn.evaluator_cuda import FixedShapes
from pymcts.search.evaluators import Observations


class TorchEvaluator(ModuleEvaluator):
    """Evaluates with a private copy of `module`, which itself is never called or changed.

    The copy runs on `device`, by default the module's own. It is made again before a search if
    the module's weights have changed. `half` runs it under float16 autocast, which is for GPUs.
    On CUDA it is replayed from graphs, unless `graphs` is false.
    """

    def __init__(
        self,
        module: nn.Module,
        device: str | torch.device | None = None,
        *,
        half: bool = False,
        graphs: bool = True,
    ) -> None:
        super().__init__(module)
        flag("half", half)
        flag("graphs", graphs)
        weights = self._weights()
        self._device = usable_device(device or (weights[0].device if weights else "cpu"))
        self._half = half
        self._graphs = graphs
        self.accelerated = self._device.type != "cpu"
        self.refresh()

    def __call__(self, observations: Observations) -> Reply:
        if not self._prepared:
            self._prepare(np.array(observations[:2], np.float32, order="C"))
        return super().__call__(observations)

    def _load(self) -> None:
        self._net = inference_copy(self._module, self._device)
        self._fixed_shapes: FixedShapes | None = None
        self._prepared = False

    def _prepare(self, example: Observations) -> None:
        """Waits for the first batch, since only real rows can show that a rewrite is sound."""
        floats = [w.dtype for w in self._net.parameters() if w.is_floating_point()]
        dtype = floats[0] if floats else torch.float32
        self._net = faster_form(self._net, torch.from_numpy(example).to(self._device, dtype))
        # Not a method: a cycle through `self` would keep the graphs' memory after its last use.
        self._forward = partial(_forward, self._net, dtype, self._half)
        if self._device.type == "cuda":
            self._fixed_shapes = FixedShapes(self._forward, self._device, self._graphs)
        self._prepared = True

    def _evaluate(self, observations: Observations) -> Reply:
        if self._fixed_shapes is not None:
            return self._fixed_shapes(observations)
        with torch.inference_mode():
            logits, values = self._forward(torch.from_numpy(observations).to(self._device))
            return to_rows(logits), to_rows(values)


def usable_device(name: str | torch.device) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # which fails on "meta"
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device: {name!r} cannot be used: {str(error).splitlines()[0]}") from None


def _forward(net: nn.Module, dtype: torch.dtype, half: bool, rows: Tensor) -> tuple[Tensor, Tensor]:
    # A CUDA graph cannot use autocast's cache of weights.
    kind = rows.device.type
    with torch.autocast(kind, torch.float16, cache_enabled=False) if half else nullcontext():
        return tensor_pair(net(rows.to(dtype)))
