"""AutoClip (Seetharaman et al., 2020), for each parameter tensor on its own."""

from collections.abc import Sequence

import torch
from torch import Tensor


def clip_to_quantile(
    parameters: Sequence[Tensor], history: Tensor, quantile: float, length: int
) -> Tensor:
    """Clips each gradient's norm to a quantile of its earlier, unclipped norms.

    `history` is [steps, parameters]. Returns its last `length` rows once this step has joined.
    """
    gradients = [p.new_zeros(()) if p.grad is None else p.grad for p in parameters]
    norms = torch.stack([gradient.norm() for gradient in gradients])
    if len(history):
        limits = history.quantile(quantile, 0)
        scales = torch.where(norms > limits, limits / norms, 1)
        for gradient, scale in zip(gradients, scales, strict=True):
            gradient.mul_(scale)
    return torch.cat([history, norms.unsqueeze(0)])[-length:]
