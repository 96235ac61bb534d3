"""The ways to run a module, by the names that settings and commands give them."""

from typing import Literal

import torch
from torch import nn

from pymcts.games import Game
from pymcts.nn.evaluator import TorchEvaluator, usable_device
from pymcts.nn.evaluator_base import ModuleEvaluator
from pymcts.nn.evaluator_onnx import OnnxEvaluator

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
