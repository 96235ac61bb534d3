"""The loss, and the figures that show how an update changed the net."""

from typing import NamedTuple

import torch
from torch import Tensor

from pymcts.errors import EvaluatorError
from pymcts.nn import Model
from pymcts.training.samples import Samples

LOSS_NAMES = ("loss", "entropy", "value_loss", "policy_loss")


class Prediction(NamedTuple):
    log_policy: Tensor  # [N, views, actions]; sums to 1 over the legal actions of all views
    values: Tensor  # [N, values]


def predict(model: Model, samples: Samples) -> Prediction:
    views, values = model.views(samples.observations)
    if views[0].shape != samples.legal.shape or values.numel() != samples.values.numel():
        raise EvaluatorError(
            f"the net returned logits {list(views[0].shape)} and values {list(values.shape)}; "
            f"expected {list(samples.legal.shape)} and {list(samples.values.shape)}"
        )
    # A finite fill: -inf times a zero target is NaN.
    logits = torch.stack(views, 1).float().masked_fill(~samples.legal.unsqueeze(1), -1e9)
    log_policy = logits.flatten(1).log_softmax(1).view_as(logits)
    return Prediction(log_policy, values.float().reshape(samples.values.shape))


def losses(prediction: Prediction, samples: Samples, value_weight: float, scale: float) -> Tensor:
    """The figures of LOSS_NAMES. Value errors are measured in units of `scale`."""
    log_policy, values = prediction
    policy_loss = -(samples.policies * log_policy.mean(1)).sum(1).mean()
    value_loss = ((values - samples.values) / scale).square().mean()
    with torch.no_grad():
        entropy = -(log_policy.exp() * log_policy).sum((1, 2)).mean()
    return torch.stack([policy_loss + value_weight * value_loss, entropy, value_loss, policy_loss])


def change(old: Prediction, new: Prediction, samples: Samples) -> dict[str, float]:
    divergence = (old.log_policy.exp() * (old.log_policy - new.log_policy)).sum((1, 2)).mean()
    figures = {"kl": float(divergence)}
    if variance := float(samples.values.var(unbiased=False)):
        for name, values in (("old", old.values), ("new", new.values)):
            error = float((samples.values - values).var(unbiased=False))
            figures[f"explained_var_{name}"] = 1 - error / variance
    return figures
