"""Runs an `nn.Module` for the search."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pymcts._support.arguments import flag
from pymcts.nn.devices import usable_device
from pymcts.nn.model import Model, Pair, input_dtype
from pymcts.nn.runtimes.accelerator import FixedSizes
from pymcts.nn.runtimes.base import ModuleEvaluator, to_rows
from pymcts.nn.runtimes.copying import all_but_weights, holdings, inference_copy
from pymcts.nn.runtimes.cuda import capture_lock
from pymcts.nn.runtimes.fused import FusedForm
from pymcts.nn.runtimes.rewrites import FastestForm
from pymcts.nn.runtimes.threaded import Reply
from pymcts.search.evaluators import NotCoveredError, Observations


class TorchEvaluator(ModuleEvaluator):
    """Evaluates with a private copy of `module`, which itself is never called or changed.

    The copy runs on `device`, by default the module's own, and catches up before a search if the
    module's weights have changed. `half` is for GPUs: it runs the net fused in float16 if it can be
    lowered, and otherwise under autocast. On CUDA the copy is replayed from graphs, unless `graphs`
    is false.
    """

    _runner: "_Runner"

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
        self.accelerated = self.accepts_bytes = self._device.type != "cpu"
        # A subclass with its own `__call__` may change the replies, so it needs all the logits.
        self._gathers_legal = self.accelerated and type(self).__call__ is TorchEvaluator.__call__
        self._structure: list[object] | None = None  # `all_but_weights` of the fresh copy
        self.refresh()

    def __call__(self, observations: Observations) -> Reply:
        if (fixed_sizes := self._runner.ready_for(observations)) is None:
            return super().__call__(observations)
        is_bytes = getattr(observations, "dtype", None) == np.uint8
        return fixed_sizes(np.asarray(observations, None if is_bytes else np.float32))

    def _answer_batch(
        self,
        observations: Observations,
        legal: NDArray[np.int32] | None,
        meanwhile: Callable[[], None],
    ) -> tuple[Any, Any]:
        if not self._gathers_legal:
            return self(observations)
        fixed_sizes = self._runner.ready_for(observations)
        assert fixed_sizes is not None
        return fixed_sizes(observations, legal, meanwhile)

    def _switch_to(self, module: nn.Module) -> None:
        """If the module has the fused net's architecture, only its weights need to be copied."""
        form = self._runner.form
        if isinstance(form, FusedForm) and form.is_like(module):
            self._runner.take_weights(module)
            self._version += 1
        else:
            super()._switch_to(module)

    def _prepare(self, full_batch: Observations) -> None:
        if (fixed_sizes := self._runner.ready_for(full_batch)) is not None:
            fixed_sizes.prepare(full_batch)

    def _load(self) -> None:
        """On an accelerator, new weights overwrite the old ones, so that graphs are kept."""
        net = inference_copy(self._module)
        structure = all_but_weights(net) if self.accelerated else None
        # The running copy must be unchanged too: its forward may have stored something, such as a
        # cache, that it computed from the old weights.
        if structure and structure == self._structure == all_but_weights(self._runner.given):
            with suppress(NotCoveredError):
                self._runner.take_weights(net)
                return
        self._runner = _Runner(net, self._device, self._half, self._graphs)
        self._structure = structure

    def _evaluate(self, observations: Observations) -> Reply:
        with torch.inference_mode():
            logits, values = self._runner.forward(torch.from_numpy(observations))
            return to_rows(logits), to_rows(values)


class _Runner:
    """A copy of a module, with its faster form and its graphs.

    Other threads' searches may be using it, so a new copy gets a new runner.
    """

    def __init__(self, net: nn.Module, device: torch.device, half: bool, graphs: bool) -> None:
        self.given, self._device, self._graphs = net, device, graphs
        self._dtype = input_dtype(net)
        with torch.inference_mode(False):
            self._plain = net.to(device)
        self._may_fuse = half and self._dtype == torch.float32
        self._use(FastestForm(self._plain), autocast=half)
        if isinstance(net, Model):
            self._try_fusing(tuple(net.spec.observation_shape))

    def _use(self, form: FastestForm | FusedForm, autocast: bool) -> None:
        self.form = form
        # Not a method: a cycle through `self` would keep the graphs' memory after its last use.
        self.forward = partial(_forward, form, self._dtype, autocast)
        self.fixed_sizes = self._new_sizes()

    def _try_fusing(self, shape: tuple[int, ...]) -> None:
        if self._may_fuse:
            with capture_lock, torch.inference_mode(False), suppress(NotCoveredError):
                self._use(FusedForm(self._plain, shape, self._device), autocast=False)
            self._may_fuse = False

    def take_weights(self, net: nn.Module) -> None:
        assert self.fixed_sizes is not None
        with self.fixed_sizes.paused():
            self.form.take_weights(net)

    def ready_for(self, observations: Observations) -> FixedSizes | None:
        """What feeds the accelerator, if there is one.

        If it is due, the faster form is first compared with the plain net, which may replace it.
        """
        if self._may_fuse:  # Only its first batch tells the shape that a bare module takes.
            self._try_fusing(np.shape(observations)[1:])
        if len(observations) and self.form.wants_to_compare(len(observations)):
            before = self.form.net
            rows = torch.from_numpy(np.array(observations, np.float32, order="C"))
            with capture_lock:
                self.form.compare(rows.to(self._device, self._dtype))
            if self.form.net is not before:
                self.fixed_sizes = self._new_sizes()
        return self.fixed_sizes

    def _new_sizes(self) -> FixedSizes | None:
        if self._device.type == "cpu":
            return None
        return FixedSizes(
            self.forward, self._device, self._graphs, partial(holdings, self.form.net)
        )


def _forward(form: Callable[[Tensor], Pair], dtype: torch.dtype, half: bool, rows: Tensor) -> Pair:
    # A CUDA graph cannot use autocast's cache of weights.
    kind = rows.device.type
    with torch.autocast(kind, torch.float16, cache_enabled=False) if half else nullcontext():
        return form(rows.to(dtype))
