"""A loss of the user's own, and the batch that it is given."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from torch import Tensor

from pymcts.nn.model import Model
from pymcts.training.samples import Samples


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """N positions on the learner's device, each turned by a symmetry if the run augments."""

    observations: Tensor
    """[N, *observation_shape]"""
    legal: Tensor
    """[N, actions], bool"""
    policies: Tensor
    """[N, actions]: the search's."""
    values: Tensor
    """[N] or [N, players], starting with the mover: `outcomes`, mixed with the search's values."""
    outcomes: Tensor
    """Laid out as `values`: the discounted return that followed."""
    moves_left: Tensor
    """[N]: the actions and chance outcomes until the game ended or was cut off."""
    next_policies: Tensor
    """[N, actions]: the search's at the next move, whoever made it; zeros if there was none."""


Loss: TypeAlias = Callable[[Any, Batch], Mapping[str, Tensor]]
"""From all that the net returns, and its batch, to named terms. Their sum is minimised."""


def outputs_for_loss(model: Model, observations: Tensor) -> Any:
    """A built-in net's values get the layout of the batch's, or the two would broadcast."""
    outputs = model.outputs(observations)
    return outputs if model.spec.net is None else (outputs[0], outputs[1].squeeze(1))


def loss_terms(loss: Loss, outputs: Any, samples: Samples) -> dict[str, Tensor]:
    """The terms, under the names that they have in the metrics."""
    flat = {name: samples[name].squeeze(1) for name in ("values", "outcomes", "moves_left")}
    whole = {name: samples[name] for name in ("observations", "legal", "policies", "next_policies")}
    batch = Batch(**flat, **whole)
    terms = loss(outputs, batch)
    if not isinstance(terms, Mapping) or not terms:
        raise TypeError(f"the loss must return a dict of names and tensors, not {terms!r:.80}")
    for name, term in terms.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w./ -]{0,59}\w", name)):
            raise ValueError(f"a loss's name must be a word or a few, not {name!r:.80}")
        if not isinstance(term, Tensor) or term.numel() != 1:
            given = f"of shape {list(term.shape)}" if isinstance(term, Tensor) else repr(term)
            raise ValueError(f"the loss {name} must be a tensor of one number, not {given:.80}")
    if not any(term.requires_grad for term in terms.values()):
        raise ValueError("no term of the loss has a gradient, so nothing would be learned")
    return {f"loss_{name}": term.reshape(()) for name, term in terms.items()}
