"""Shortens a list of layers, by merging each into the one before it where that has no other use."""

import math
from collections import Counter
from collections.abc import Callable
from typing import TypeAlias

from pymcts.nn.layers.layer import RELU, Layer, Lowered, Shape, Weights

Zeros: TypeAlias = Callable[[Weights, Shape], Weights]
"""Makes zeros of a shape, in the library and on the device of those weights."""


def folded(lowered: Lowered, zeros: Zeros) -> Lowered:
    lowered = _without_unused(lowered)
    layers = list(lowered.layers)
    shapes = [(math.prod(lowered.inputs),), *(layer.shape for layer in layers)]
    readers = Counter([*lowered.outputs, *(t for each in layers for t in (each.input, each.other))])
    for index, layer in enumerate(layers):
        forms = [layer]
        if layer.kind == "sum":  # Either of its terms may take the other as a skip.
            is_even = shapes[layer.input] == shapes[layer.other]
            forms = [layer, layer._replace(input=layer.other, other=layer.input)] if is_even else []
        alone = (each for each in forms if each.input and readers[each.input] == 1)
        merged = (_merged(layers[each.input - 1], each) for each in alone)
        layers[index] = next(filter(None, merged), layer)
    lowered = _without_unused(lowered._replace(layers=layers))
    return lowered._replace(layers=[_in_full(layer, zeros) for layer in lowered.layers])


def _merged(first: Layer, second: Layer) -> Layer | None:
    """One layer that does both, if there is one."""
    is_scaling = second.kind == "map" and second.map.function == "identity"
    if first.kind == "map" and is_scaling:
        scale, shift = second.map.scale, second.map.shift
        both = first.map._replace(
            scale=first.map.scale * scale, shift=first.map.shift * scale + shift
        )
        return first._replace(map=both)
    if second.map == RELU and (first.parameters or first.kind == "sum"):
        return first._replace(relu=True)
    if not first.parameters or first.relu or first.other >= 0:
        return None
    weight, bias = first.parameters
    if second.kind == "sum":
        return first._replace(other=second.other)
    if is_scaling:
        scale, shift = second.map.scale, second.map.shift
        return first._replace(parameters=(weight * scale, bias * scale + shift))
    if second.kind == "affine" and first.kind != "affine" and _is_per_channel(second):
        factors, shifts = (each.reshape(-1) for each in second.parameters)
        weight = weight * factors.reshape(-1, *[1] * (weight.ndim - 1))
        return first._replace(parameters=(weight, bias * factors + shifts))
    return None


def _is_per_channel(affine: Layer) -> bool:
    return math.prod(affine.parameters[0].shape[1:]) == 1


def _in_full(layer: Layer, zeros: Zeros) -> Layer:
    """An affine layer that stays needs a weight and a bias for each of its numbers."""
    if layer.kind != "affine":
        return layer
    return layer._replace(parameters=tuple(p + zeros(p, layer.shape) for p in layer.parameters))


def _without_unused(lowered: Lowered) -> Lowered:
    used = set(lowered.outputs)
    for tensor, layer in reversed(list(enumerate(lowered.layers, 1))):
        if tensor in used:
            used |= {layer.input, layer.other}
    kept = sorted(used - {-1, 0})
    numbers = {-1: -1, 0: 0} | {old: new for new, old in enumerate(kept, 1)}
    layers = [
        layer._replace(input=numbers[layer.input], other=numbers[layer.other])
        for layer in (lowered.layers[tensor - 1] for tensor in kept)
    ]
    logits, values = lowered.outputs
    return lowered._replace(layers=layers, outputs=(numbers[logits], numbers[values]))
