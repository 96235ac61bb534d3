"""Which runtime a module gets, and the making of its evaluator."""

import logging
from contextlib import suppress
from functools import cache
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import nn

from pymcts.games import Game
from pymcts.nn.layers.layer import Target
from pymcts.nn.layers.lowering import lower, with_net
from pymcts.nn.model import Model
from pymcts.nn.runtimes import Runtime
from pymcts.nn.runtimes.base import ModuleEvaluator, to_rows
from pymcts.nn.runtimes.copying import inference_copy
from pymcts.nn.runtimes.core_net import require_native_runtime
from pymcts.nn.runtimes.learned import MuZeroEvaluator
from pymcts.nn.runtimes.native import NativeEvaluator, NativeModule
from pymcts.nn.runtimes.onnx import OnnxEvaluator
from pymcts.nn.runtimes.pytorch import TorchEvaluator
from pymcts.nn.runtimes.threaded import Reply
from pymcts.nn.storage.tensors import require_weights
from pymcts.search.evaluators import NotCoveredError, Observations

log = logging.getLogger("pymcts")

Device = str | torch.device | None


class Choice(NamedTuple):
    runtime: Runtime
    obstacle: str | None = None
    """What keeps a net in torch."""


def make_evaluator(
    runtime: Runtime | None, module: nn.Module, game: Game, device: Device = None
) -> ModuleEvaluator:
    """None chooses the runtime. `device` is for `torch` and `half`; the others run on the CPU."""
    if _is_muzero(module):
        if runtime not in (None, "torch"):
            raise ValueError(f"a MuZero model runs only in the runtime torch, not in {runtime}")
        return MuZeroEvaluator(cast(Model, module), device)
    if runtime is None and _is_on_cpu(module, device) and _is_float32(module):
        with suppress(ValueError):  # If torch cannot run it either, torch's message says more.
            return NativeEvaluator(module, game)
    if runtime is None:
        runtime, obstacle = choose_runtime(module, game, device)
        if obstacle:
            _say_once(type(module.net if isinstance(module, Model) else module).__name__, obstacle)
        runtime = "torch" if runtime == "native" else runtime
    if runtime == "native":
        return NativeEvaluator(module, game)
    if runtime in ("torch", "half"):
        return TorchEvaluator(module, device, half=runtime == "half")
    return OnnxEvaluator(module, game, int8=runtime == "int8")


def choose_runtime(
    module: nn.Module, game: Game, device: Device = None, *, training: bool = False
) -> Choice:
    """For a float32 net that can be lowered, `native` on the CPU and `half` elsewhere.

    Any other module gets `torch`. Off the CPU, so does a net whose values are unbounded.
    """
    is_on_cpu = _is_on_cpu(module, device)
    if _is_muzero(module) or not (is_on_cpu or (game.value_range and not training)):
        return Choice("torch")
    if not _is_float32(module):
        return Choice("torch", "its weights are not float32")
    target: Target = "training" if training else "native" if is_on_cpu else "fused"
    require_weights(module)
    copy = inference_copy(module)
    try:
        if is_on_cpu:
            require_native_runtime()
        lower(copy.train() if training else copy, game.observation_shape, target)
    except NotCoveredError as error:
        return Choice("torch", str(error))
    return Choice("native" if is_on_cpu else "half")


class AnyShapeEvaluator(TorchEvaluator):
    """For a drop-in, which has no game to tell it the shape of the observations.

    On the CPU, it lowers the module for each shape that it meets. Where it cannot, torch answers.
    """

    def _load(self) -> None:
        super()._load()
        self._lowered: dict[tuple[int, ...], nn.Module | None] = {}

    def __call__(self, observations: Observations) -> Reply:
        lowered, shape = self._lowered, np.shape(observations)[1:]
        if shape not in lowered:
            lowered[shape] = self._lower(shape)
        if lowered[shape] is None:
            return super().__call__(observations)
        return ModuleEvaluator.__call__(self, observations)  # which prepares no form for torch

    def _evaluate(self, observations: Observations) -> Reply:
        net = self._lowered.get(observations.shape[1:])
        if isinstance(net, NativeModule):
            return net.evaluate(observations)
        if net is None:
            return super()._evaluate(observations)
        with torch.inference_mode():
            logits, values = net(torch.tensor(observations))
        return to_rows(logits), to_rows(values)

    def _lower(self, shape: tuple[int, ...]) -> nn.Module | None:
        if self.accelerated or not _is_float32(self._module):
            return None
        copy = inference_copy(self._runner.given)
        try:
            native = NativeModule()
            native.load(lower(copy, shape, "native"))
        except NotCoveredError as error:
            _say_once(type(copy).__name__, str(error))
            return None
        return with_net(copy, native)


def _is_muzero(module: nn.Module) -> bool:
    return isinstance(module, Model) and module.spec.algorithm == "muzero"


def _is_float32(module: nn.Module) -> bool:
    return all(weight.dtype == torch.float32 for weight in module.parameters())


def _is_on_cpu(module: nn.Module, device: Device) -> bool:
    return all(torch.device(device or each.device).type == "cpu" for each in module.parameters())


@cache
def _say_once(name: str, obstacle: str) -> None:
    log.warning("%s runs in torch, which is slower: %s", name, obstacle)
