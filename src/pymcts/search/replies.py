"""Reading what a user's network returns. `source` names it in the errors."""

import math
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import EvaluatorError

Floats = NDArray[np.float32]

# How far from 1 a row of probabilities may sum, in float32 and in half precision.
_EXACT_GAP, _HALF_PRECISION_GAP = 1e-5, 1e-2
_FEW_ROWS, _MANY_ROWS = 8, 1024


def split_reply(source: str, reply: Any) -> tuple[Any, Any]:
    """The policy and the value. Any further outputs are left alone."""
    if not isinstance(reply, (tuple, list)) or len(reply) < 2:
        raise EvaluatorError(
            f"{source} must return a policy and a value as a pair, not this {type(reply).__name__}"
        )
    return reply[0], reply[1]


def numbers(source: str, given: Any) -> NDArray[Any]:
    """An array, from a list, an array or a tensor on any device. It keeps its precision."""
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = (given if given.element_size() > 2 else given.float()).numpy()
    try:
        array = np.asarray(given)
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise EvaluatorError(f"{source} gave {reprlib.repr(given)}, not numbers")
    return array


def read_batch(
    logits: Any, values: Any, logits_shape: tuple[int, ...], rows: int, value_size: int
) -> tuple[Floats, Floats]:
    """Checks the shapes. The engine checks the numbers, since it can name their position."""
    logits, values = _floats("logits", logits), _floats("values", values)
    if logits.shape != logits_shape:
        raise _wrong_shape("logits", logits, logits_shape)
    wanted = (rows,) if value_size == 1 else (rows, value_size)
    if values.shape != wanted and values.shape != (rows, value_size):
        raise _wrong_shape("values", values, wanted)
    return logits, values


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


class ProbabilityWatch:
    """Notices, from an evaluator's first batches, that its logits are really probabilities."""

    def __init__(self) -> None:
        self.settled = False
        self._rows = 0

    def see(self, logits: Floats, *, may_refuse: bool) -> str | None:
        """Raises EvaluatorError once it is sure. Until then, returns a warning if it has cause."""
        in_bounds = logits.shape[1] > 1 and 0 <= logits.min() <= logits.max() <= 1
        gap = np.abs(logits.sum(axis=1) - 1).max() if in_bounds else math.inf
        self._rows += len(logits)
        self.settled = gap >= _HALF_PRECISION_GAP or self._rows >= _MANY_ROWS
        if gap >= _HALF_PRECISION_GAP or logits.min() == logits.max():  # Equal either way.
            return None
        # Logits may sum to about 1 in a few similar positions, and a heuristic's may be one-hot.
        is_softmax = gap < _EXACT_GAP and logits.min() > 0 and logits.size > 2
        is_sure = (is_softmax or self.settled) and not np.isin(logits, (0, 1)).all()
        text = (
            "the evaluator's logits look like probabilities: none is negative, and each row sums "
            "to 1. Their softmax would leave the priors nearly equal. Remove the final softmax, or "
            "return its logarithm. If they are logits after all, subtract 1 from each"
        )
        if is_sure and may_refuse:
            self.settled = False
            raise EvaluatorError(text)
        return text if is_sure or self._rows >= _FEW_ROWS else None


def _floats(name: str, given: Any) -> Floats:
    if type(given) is np.ndarray and given.dtype == np.float32:
        return given
    with np.errstate(over="ignore"):  # the engine names the position of an infinity
        return numbers(f"the evaluator's {name} are no array: it", given).astype(np.float32)


def _wrong_shape(name: str, given: Floats, wanted: tuple[int, ...]) -> EvaluatorError:
    return EvaluatorError(f"the evaluator gave {name} of shape {given.shape}, not {wanted}")
