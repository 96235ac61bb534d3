"""The usual loss, and the figures that every run reports under any loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from pymcts.errors import EvaluatorError
from pymcts.training.samples import Samples

LOSS_NAMES = ("loss", "entropy", "value_loss", "policy_loss")


class Prediction(NamedTuple):
    log_policy: Tensor  # [N, views, actions]; sums to 1 over the legal actions of all views
    values: Tensor  # [N, values]

    @classmethod
    def of(cls, views: list[Tensor], values: Tensor, samples: Samples) -> "Prediction":
        legal, targets = samples["legal"], samples["values"]
        if views[0].shape != legal.shape or values.numel() != targets.numel():
            raise EvaluatorError(
                f"the net returned logits {list(views[0].shape)} and values {list(values.shape)}; "
                f"expected {list(legal.shape)} and {list(targets.shape)}"
            )
        # A finite fill: -inf times a zero target is NaN.
        logits = torch.where(legal.unsqueeze(1), torch.stack(views, 1).float(), -1e9)
        log_policy = logits.flatten(1).log_softmax(1).view_as(logits)
        return cls(log_policy, values.float().reshape(targets.shape))


def losses(
    prediction: Prediction, samples: Samples, value_weight: float, scale: float | Tensor
) -> Tensor:
    """The figures of LOSS_NAMES. Value errors are measured in units of `scale`."""
    log_policy, values = prediction
    rows, views, _ = log_policy.shape
    policy_loss = (samples["policies"].unsqueeze(1) * log_policy).sum() / -(rows * views)
    value_loss = ((values - samples["values"]) / scale).square().mean()
    with torch.no_grad():
        flat = log_policy.flatten(1)  # exp() is slow where it underflows, as for illegal moves.
        entropy = (flat.softmax(1) * flat).sum() / -rows
    return torch.stack([policy_loss + value_weight * value_loss, entropy, value_loss, policy_loss])


def change(old: Prediction, new: Prediction, samples: Samples) -> dict[str, float]:
    """The metrics that show how far some steps moved the policy and the values."""
    divergence = (old.log_policy.exp() * (old.log_policy - new.log_policy)).sum((1, 2)).mean()
    figures, targets = {"kl": float(divergence)}, samples["values"]
    if variance := float(targets.var(unbiased=False)):
        for name, values in (("old", old.values), ("new", new.values)):
            error = float((targets - values).var(unbiased=False))
            figures[f"explained_var_{name}"] = 1 - error / variance
    return figures
