"""Which runtime a module gets, and the making of its evaluator."""

import torch
from torch import nn

from pymcts import _core
from pymcts.games import Game
from pymcts.nn.model import Model
from pymcts.nn.runtimes import Runtime
from pymcts.nn.runtimes.base import ModuleEvaluator
from pymcts.nn.runtimes.learned import MuZeroEvaluator
from pymcts.nn.runtimes.lowering import can_lower
from pymcts.nn.runtimes.native import NativeEvaluator
from pymcts.nn.runtimes.onnx import OnnxEvaluator
from pymcts.nn.runtimes.pytorch import TorchEvaluator

Device = str | torch.device | None


def make_evaluator(
    runtime: Runtime | None, module: nn.Module, game: Game, device: Device = None
) -> ModuleEvaluator:
    """None chooses the runtime. `device` is for `torch` and `half`; the others run on the CPU."""
    if isinstance(module, Model) and module.spec.algorithm == "muzero":
        if runtime not in (None, "torch"):
            raise ValueError(f"a MuZero model runs only in the runtime torch, not in {runtime}")
        return MuZeroEvaluator(module, device)
    runtime = runtime or choose_runtime(module, game, device)
    if runtime == "native":
        return NativeEvaluator(module, game)
    if runtime in ("torch", "half"):
        return TorchEvaluator(module, device, half=runtime == "half")
    return OnnxEvaluator(module, game, int8=runtime == "int8")


def choose_runtime(
    module: nn.Module, game: Game, device: Device = None, *, training: bool = False
) -> Runtime:
    """For a float32 net that can be lowered, `native` on the CPU and `half` elsewhere.

    Any other module gets `torch`. Off the CPU, so does a net whose values are unbounded.
    """
    weights = list(module.parameters())
    is_plain = all(weight.dtype == torch.float32 for weight in weights)
    if not (is_plain and can_lower(module, game.observation_shape, training)):
        return "torch"
    if all(torch.device(device or weight.device).type == "cpu" for weight in weights):
        return "native" if _core.instruction_sets() else "torch"
    return "half" if isinstance(module, Model) and module.spec.value_range else "torch"
