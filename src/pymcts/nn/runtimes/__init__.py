"""The ways to run a module, by the names that settings and commands give them.

`pytorch` and `onnx` hold the two evaluators, which share `base`, `threads` and `copying`. The first
gains speed from `rewrites` and `cuda`, and the second from `export`. Both rely on `checks`.
"""

from typing import Literal

import torch
from torch import nn

from pymcts.games import Game
from pymcts.nn.runtimes.base import ModuleEvaluator
from pymcts.nn.runtimes.onnx import OnnxEvaluator
from pymcts.nn.runtimes.pytorch import TorchEvaluator, usable_device

Runtime = Literal["torch", "half", "onnx", "int8"]


def make_evaluator(
    runtime: Runtime, module: nn.Module, game: Game, device: str | torch.device | None = None
) -> ModuleEvaluator:
    """`device` is for `torch` and `half`. The other two run on the CPU."""
    if runtime in ("torch", "half"):
        return TorchEvaluator(module, device, half=runtime == "half")
    return OnnxEvaluator(module, game, int8=runtime == "int8")


def choose_device(name: str | None) -> torch.device:
    """By default, an accelerator if there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    return usable_device(name)
