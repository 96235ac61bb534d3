"""Runs an `nn.Module` for the search."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from pymcts._support.arguments import flag
from pymcts.nn.model import Pair, input_dtype
from pymcts.nn.runtimes.base import ModuleEvaluator, Reply, to_rows
from pymcts.nn.runtimes.copying import inference_copy
from pymcts.nn.runtimes.cuda import FixedShapes
from pymcts.nn.runtimes.rewrites import FastestForm
from pymcts.search import Observations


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
        self._runner.compare_if_due(observations)
        return super().__call__(observations)

    @property
    def _net(self) -> nn.Module:
        return self._runner.form.net

    def _load(self) -> None:
        net = inference_copy(self._module, self._device)
        self._runner = _Runner(net, self._device, self._half, self._graphs)

    def _evaluate(self, observations: Observations) -> Reply:
        return self._runner(observations)


class _Runner:
    """All that is made from one set of weights. It is replaced whole, as searches may share it."""

    def __init__(self, net: nn.Module, device: torch.device, half: bool, graphs: bool) -> None:
        self.form = FastestForm(net)
        self._device = device
        self._dtype = input_dtype(net)
        self._graphs = graphs
        # Not a method: a cycle through `self` would keep the graphs' memory after its last use.
        self._forward = partial(_forward, self.form, self._dtype, half)
        self._fixed_shapes = self._new_shapes()

    def compare_if_due(self, observations: Observations) -> None:
        if len(observations) and self.form.wants_to_compare(len(observations)):
            before = self.form.net
            rows = torch.from_numpy(np.array(observations, np.float32, order="C"))
            self.form.compare(rows.to(self._device, self._dtype))
            if self.form.net is not before:
                self._fixed_shapes = self._new_shapes()

    def __call__(self, observations: Observations) -> Reply:
        if self._fixed_shapes is not None:
            return self._fixed_shapes(observations)
        with torch.inference_mode():
            logits, values = self._forward(torch.from_numpy(observations).to(self._device))
            return to_rows(logits), to_rows(values)

    def _new_shapes(self) -> FixedShapes | None:
        if self._device.type != "cuda":
            return None
        return FixedShapes(self._forward, self._device, self._graphs)


def usable_device(name: str | torch.device) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # which fails on "meta"
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device: {name!r} cannot be used: {str(error).splitlines()[0]}") from None


def _forward(form: FastestForm, dtype: torch.dtype, half: bool, rows: Tensor) -> Pair:
    # A CUDA graph cannot use autocast's cache of weights.
    kind = rows.device.type
    with torch.autocast(kind, torch.float16, cache_enabled=False) if half else nullcontext():
        return form(rows.to(dtype))
