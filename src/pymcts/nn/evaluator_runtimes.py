"""The ways to run a module, by the names that settings and commands give them."""

from typing import Literal

import torch
from torch import nn

from pymcts.games.game import Game
from pymcts.nn.evaluator import TorchEvaluator
from pymcts.nn.evaluator_base import ModuleEvaluator
from pymcts.nn.evaluator_onnx import OnnxEvaluator

Runtime = Literal["torch", "onnx", "int8"]


def make_evaluator(
    runtime: Runtime, module: nn.Module, game: Game, device: str | torch.device | None = None
) -> ModuleEvaluator:
    """`device` is torch's. The other two run on the CPU."""
    if runtime == "torch":
        return TorchEvaluator(module, device)
    return OnnxEvaluator(module, game, int8=runtime == "int8")
