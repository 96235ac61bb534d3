"""Helpers for running the user's net directly, and for checking that this changes no answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def agree(evaluator: object, ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> bool:
    """Whether two (probabilities, value) differ only by the rounding of `evaluator`'s device."""
    tolerance = 1e-2 if getattr(evaluator, "accelerated", False) else 2e-4
    first, second = np.append(*ours), np.append(*theirs)
    return first.shape == second.shape and np.allclose(first, second, tolerance, tolerance / 10)


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Over the last axis."""
    weights: NDArray[Any] = np.exp(logits - logits.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights
