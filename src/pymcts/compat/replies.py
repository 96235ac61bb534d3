"""Reading what users' networks return."""

import math
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import EvaluatorError


def numbers(source: str, given: Any) -> NDArray[Any]:
    """An array, from a list, an array or a tensor. It keeps its precision."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = (given if given.element_size() > 2 else given.float()).numpy()
    try:
        array = np.asarray(given)
    except ValueError:
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise EvaluatorError(f"{source} gave {reprlib.repr(given)}, not numbers")
    return array


def one_value(source: str, given: Any) -> float:
    array = numbers(source, given)
    if array.size != 1:
        raise EvaluatorError(f"{source} gave {array.size} values for one position")
    if not math.isfinite(value := float(array.item())):
        raise EvaluatorError(f"{source} gave the value {value}")
    return value


def check_priors(source: str, priors: NDArray[Any]) -> None:
    if not (priors.min() >= 0 and priors.max() < math.inf):
        fault = "below 0; are they logarithms?" if priors.min() < 0 else "that are NaN or infinite"
        raise EvaluatorError(f"{source} gave probabilities {fault}")


def pair(source: str, reply: Any) -> tuple[Any, Any]:
    if not isinstance(reply, tuple | list) or len(reply) != 2:
        raise EvaluatorError(f"{source} must return a policy and a value: {reprlib.repr(reply)}")
    return reply[0], reply[1]


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Over the last axis."""
    weights: NDArray[Any] = np.exp(logits - logits.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def agree(ours: Any, theirs: Any, *, accelerated: bool = False) -> bool:
    """Whether two outputs of a net differ only by rounding, which is coarser on a GPU."""
    tolerance = 1e-2 if accelerated else 2e-4
    return np.shape(ours) == np.shape(theirs) and np.allclose(
        ours, theirs, rtol=tolerance, atol=tolerance / 10
    )
