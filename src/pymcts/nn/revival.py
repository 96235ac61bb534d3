"""Brings the dead units of a built-in net's value head back.

A ReLU that is off in every position gets no gradient, so it can never return by itself. Muon and
Adam move a faint unit as far as a useful one, and so drive more and more of them there: in a long
run, most of the head. This follows ReDo (Sokar et al., 2023), but keeps a unit's input weights.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pymcts.nn.model import Model
from pymcts.nn.networks import ResidualNet, layers_of


@torch.no_grad()
def revive_value_units(model: Model, observations: Tensor) -> None:
    """A unit that is off in all of `observations` gets a bias with which it is on in half of them.

    Its outgoing weights become zero, so the net's answers there stay as they are.
    """
    if model.spec.net is None or not isinstance(model.net, ResidualNet):
        return
    *_, (hidden, last) = pairwise(layers_of(model.net.value))
    assert isinstance(hidden, nn.Linear)
    assert isinstance(last, nn.Linear)
    sums: list[Tensor] = []
    with hidden.register_forward_hook(lambda _, __, output: sums.append(output.clone())):
        model.eval()(observations)
    is_dead = sums[0].amax(0) <= 0
    hidden.bias.sub_(sums[0].mean(0) * is_dead)
    last.weight.mul_(~is_dead)
