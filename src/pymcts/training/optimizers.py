"""What the learner adds to torch's optimisers: rate schedules, gradient clipping and Muon."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pymcts.nn.devices import has_graphs
from pymcts.nn.model import Model
from pymcts.nn.networks import unnormalised_block_ends
from pymcts.training.config import OptimizerConfig

CLIP_HISTORY = 1000  # steps
_NARROWEST = 8  # Input and output layers are thinner, and do better under AdamW than under Muon.
_BLOCK_END_RATE = 0.2  # as a share of the other matrices' rate
_UNNORMALISED_ADAM_RATE = 0.3  # AdamW's share of that rate, in a tower without batch norm


def new_optimizer(
    name: str, model: Model, parameters: Sequence[Tensor], half: bool
) -> torch.optim.Optimizer:
    """Where steps may be a graph, the rate is a tensor, which `set_rates` writes in place."""
    device, options = parameters[0].device, dict[str, Any](fused=True)
    if has_graphs(device):
        options["lr"] = torch.zeros((), device=device)
        options |= {} if name == "sgd" else {"capturable": True}
    kinds: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "adam": torch.optim.Adam,
        "adamw": torch.optim.AdamW,
        "muon": partial(Muon, block_ends=unnormalised_block_ends(model.net), half=half),
        "sgd": torch.optim.SGD,
    }
    optimizer = kinds[name](parameters, **options)
    # torch would warn of the eager steps that warm a capture up.
    vars(optimizer)["_warned_capturable_if_run_uncaptured"] = True
    return optimizer


def set_rates(optimizer: torch.optim.Optimizer, config: OptimizerConfig, multiplier: float) -> None:
    group, rate = optimizer.param_groups[0], config.rate * multiplier
    group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate
    group["weight_decay"] = config.weight_decay
    if config.name == "sgd":
        group["momentum"] = config.momentum
    else:
        group["betas"] = config.momentum, 0.999


def decay(config: OptimizerConfig, used: float) -> float:
    """1 until `decay_from` of the budget is used, then falling to `final_multiplier`."""
    if config.schedule not in ("linear", "cosine"):
        return 1
    along = max(used - config.decay_from, 0) / (1 - config.decay_from)
    fallen = along if config.schedule == "linear" else (1 - math.cos(math.pi * along)) / 2
    return 1 - fallen * (1 - config.final_multiplier)


@dataclass
class Halving:
    """Halves when the loss on fresh games rises by three standard errors between two periods."""

    multiplier: float = 1
    earlier_mean: float | None = None
    losses: list[float] = field(default_factory=list)

    def record(self, loss: float, period: int) -> None:
        self.losses.append(loss)
        if len(self.losses) < period:
            return
        mean, error = statistics.fmean(self.losses), statistics.pstdev(self.losses) / period**0.5
        if self.earlier_mean is not None and mean - self.earlier_mean > 3 * error:
            self.multiplier /= 2
        self.earlier_mean, self.losses = mean, []


class QuantileClip:
    """Clips each gradient's norm to a quantile of its earlier, unclipped norms.

    This is AutoClip (Seetharaman et al., 2020), applied to each parameter tensor on its own.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self.norms = torch.empty(0, len(parameters), device=parameters[0].device)
        """[steps, parameters], the newest last. Rows of NaN keep its size fixed, for a graph."""

    def known_norms(self) -> Tensor:
        return self.norms[self.norms[:, 0].isfinite()]

    def resize(self, steps: int) -> None:
        known = self.known_norms()[-steps:]
        self.norms = F.pad(known, (0, 0, steps - len(known), 0), value=math.nan)

    def apply(self, quantile: float) -> None:
        gradients = [p.new_zeros(()) if p.grad is None else p.grad for p in self._parameters]
        norms = torch.stack([gradient.norm().float() for gradient in gradients])
        limits = self.norms.nanquantile(quantile, 0)
        for gradient, scale in zip(
            gradients, (limits / norms).where(norms > limits, 1), strict=True
        ):
            gradient.mul_(scale)
        self.norms.copy_(torch.cat([self.norms[1:], norms.unsqueeze(0)]))


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for the weight matrices, and AdamW for the rest, at one rate.

    torch's own Muon takes no convolutions, and works in bfloat16, which most CPUs only emulate.

    Muon's steps are as large for a faint gradient as for a strong one. So in a tower without batch
    norm, a new block adds noise before it adds anything useful. The gradient then turns its ReLUs
    off, and most blocks die for good. For such a tower, give `block_ends`, each block's last
    weights. Those then take smaller steps, which makes less noise. And every step then sums to zero
    over a unit's inputs, which are all positive, so that it cannot simply turn the unit off. The
    biases could do that too, so they and the thin layers take smaller steps.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        block_ends: Sequence[Tensor] = (),
        half: bool = False,
        **options: Any,
    ) -> None:
        """With `half`, the steps are orthogonalised in bfloat16."""
        super().__init__(parameters, **options)
        self._block_ends, self._half = set(block_ends), half

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)  # Small matrices take little longer as a stack than alone.
        for weight in group["params"]:
            is_matrix = weight.ndim > 1 and min(weight.shape[:2]) >= _NARROWEST
            if is_matrix and weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            self._step_matrices(weights, group)
        rate = group["lr"]
        group["lr"] = rate * (_UNNORMALISED_ADAM_RATE if self._block_ends else 1)
        try:
            return super().step(closure)
        finally:
            group["lr"] = rate

    def _step_matrices(self, weights: list[Tensor], group: dict[str, Any]) -> None:
        ahead = torch.stack([self._take_gradient(each, group["betas"][0]) for each in weights])
        if self._block_ends:
            ahead -= ahead.mean(-1, keepdim=True)
        size = 0.2 * max(ahead.shape[1:]) ** 0.5  # gives the update the RMS of a usual AdamW one
        updates = orthogonalised(ahead.bfloat16() if self._half else ahead).to(ahead.dtype) * size
        for weight, update in zip(weights, updates, strict=True):
            step = update.view(weight.shape).add_(weight, alpha=group["weight_decay"])
            share = _BLOCK_END_RATE if weight in self._block_ends else 1
            weight.sub_(step.mul_(group["lr"]), alpha=share)

    def _take_gradient(self, weight: Tensor, momentum: float) -> Tensor:
        """The gradient with Nesterov's momentum, as a matrix. AdamW will find none left."""
        gradient, weight.grad, state = weight.grad, None, self.state[weight]
        assert gradient is not None
        if not state:  # AdamW looks for `step` when it loads a state.
            state.update(step=weight.new_zeros(()), exp_avg=torch.zeros_like(weight))
        return gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - momentum), momentum).flatten(1)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of a stack with every singular value brought near 1, by five Newton-Schulz steps."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT.contiguous()
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    stack = stack / (torch.linalg.matrix_norm(stack, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = stack.bmm(stack.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        stack = torch.baddbmm(stack, polynomial, stack, beta=3.4445)
    return stack.reshape(matrices.shape)
