"""Muon (Jordan et al., 2024): momentum, made orthogonal for each weight matrix.

torch's own Muon takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor

_NARROWEST = 8  # Input and output layers are thinner, and do better under AdamW.


class Muon(torch.optim.AdamW):
    """Muon for the weight matrices and AdamW for the rest, scaled so that one rate suits both."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                is_matrix = weight.ndim > 1 and min(weight.shape[:2]) >= _NARROWEST
                if is_matrix and weight.grad is not None:
                    self._step_matrix(weight, weight.grad, group)
                    weight.grad = None  # so that AdamW passes it over
        return super().step(closure)

    def _step_matrix(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, momentum = self.state[weight], group["betas"][0]
        if not state:  # AdamW looks for `step` when it loads a state.
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        ahead = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - momentum), momentum).flatten(1)
        size = 0.2 * max(ahead.shape) ** 0.5  # gives the update the RMS of a usual AdamW one
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(orthogonalised(ahead).view(weight.shape), alpha=group["lr"] * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with every singular value brought near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
