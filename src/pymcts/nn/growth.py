"""Puts a trained built-in net into a larger one, which then computes the same function.

The old units take the first places of each layer, and ignore the new ones. The new units keep their
random weights, so that they can begin to learn. New blocks start as the identity (Net2Net; Chen et
al., 2016).
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.networks import Pooled, Residual

_SIZES = ("blocks", "channels", "head_channels", "hidden")


def can_grow(old: ModelSpec, new: ModelSpec) -> bool:
    """Whether `new` is the same kind of net, on the same input, and in no way smaller."""
    if old.net is None or new.net is None or old.net.kind != "residual":
        return False
    free = {*_SIZES, "dropout", "extra_layer"}
    return (
        (old.slap, old.planes) == (new.slap, new.planes)
        and old.net.model_dump(exclude=free) == new.net.model_dump(exclude=free)
        and all(getattr(old.net, size) <= getattr(new.net, size) for size in _SIZES)
    )


@torch.no_grad()
def grow(old: Model, new: Model) -> None:
    """Changes the untrained `new`, for which `can_grow` must hold, to give the outputs of `old`."""
    added = _blocks(new)[len(_blocks(old)) :]
    for block in added:
        for weight in _layers(block)[-1].parameters():
            weight.zero_()

    in_added = {layer for block in added for layer in _layers(block)}
    kept = [layer for layer in _layers(new) if layer not in in_added]
    after_pooling = {layer for pool, layer in pairwise(new.modules()) if isinstance(pool, Pooled)}
    for source, layer in zip(_layers(old), kept, strict=True):
        for name, small in source.state_dict().items():
            large = layer.state_dict()[name]
            if layer in after_pooling and name == "weight":  # Its inputs are means, then maxima.
                small, large = small.unflatten(1, (2, -1)), large.unflatten(1, (2, -1))
            _embed(small, large)


def _embed(small: Tensor, large: Tensor) -> None:
    """The first axis is a layer's outputs. Those of `small` get no weight from any new input."""
    corner = tuple(slice(size) for size in small.shape)
    large[corner[:1]] = 0
    large[corner] = small


def _blocks(model: Model) -> list[Residual]:
    return [each for each in model.modules() if isinstance(each, Residual)]


def _layers(module: nn.Module) -> list[nn.Module]:
    kinds = nn.Conv2d, nn.BatchNorm2d, nn.Linear
    return [each for each in module.modules() if isinstance(each, kinds)]
