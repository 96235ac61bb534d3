"""Reads and checks what an evaluator returns. `source` is its name in an error message."""

import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import EvaluatorError

Floats = NDArray[np.float32]

# How far from 1 a row of probabilities may sum, in float32 and in half precision.
_EXACT_GAP, _HALF_PRECISION_GAP = 1e-5, 1e-2
# So many rows that look like probabilities earn a warning, and so many an error.
_FEW_ROWS, _MANY_ROWS = 8, 1024
_ROUNDING_SHARE = 0.01  # of the value range: what half precision or int8 may add to a value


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


class ReplyReader:
    """Turns one evaluator's replies into the arrays that the engine takes.

    It checks their shapes. The engine looks for NaN and infinity, since it can name their position.
    """

    def __init__(
        self, actions: int, value_size: int, value_range: tuple[float, float] | None
    ) -> None:
        self._actions, self._value_size, self._value_range = actions, value_size, value_range
        self.bounds = value_range or (-math.inf, math.inf)
        self.refuses_probabilities = False
        """If not, they only get a warning, as in a drop-in, which takes what its original takes."""
        self.start_over()

    def start_over(self) -> None:
        """For new weights: looks again at whether the logits are really probabilities."""
        self.trusts_logits = False
        self._rows = 0

    def read(
        self,
        logits: Any,
        values: Any,
        rows: int,
        legal: NDArray[np.int32] | None,
        warn: Callable[[str], None],
    ) -> tuple[Floats, Floats]:
        """With `legal`, the logits are only those at these places of the flattened batch."""
        logits, values = _floats("logits", logits), _floats("values", values)
        if logits.shape != (shape := (rows, self._actions) if legal is None else legal.shape):
            raise _wrong_shape("logits", logits, shape)
        shape = (rows,) if self._value_size == 1 else (rows, self._value_size)
        if values.shape != shape and values.shape != (rows, self._value_size):
            raise _wrong_shape("values", values, shape)
        if not self.trusts_logits:
            self._look_for_probabilities(logits, warn)
        if self._value_range is not None:
            values = _clipped(values, self._value_range, warn)
        return logits, values

    def _look_for_probabilities(self, logits: Floats, warn: Callable[[str], None]) -> None:
        """Raises EvaluatorError once it is sure that they are. Until then, it may warn."""
        in_bounds = logits.shape[1] > 1 and 0 <= logits.min() <= logits.max() <= 1
        gap = np.abs(logits.sum(axis=1) - 1).max() if in_bounds else math.inf
        self._rows += len(logits)
        self.trusts_logits = gap >= _HALF_PRECISION_GAP or self._rows >= _MANY_ROWS
        # Equal numbers give equal priors, whether they are logits or probabilities.
        if gap >= _HALF_PRECISION_GAP or logits.min() == logits.max():
            return
        # Logits may sum to about 1 in a few similar positions, and a heuristic's may be one-hot.
        is_softmax = gap < _EXACT_GAP and logits.min() > 0 and logits.size > 2
        is_sure = (is_softmax or self._rows >= _MANY_ROWS) and not np.isin(logits, (0, 1)).all()
        text = (
            "the evaluator's logits look like probabilities: none is negative, and each row sums "
            "to 1. Their softmax would leave the priors nearly equal. Remove the final softmax, or "
            "return its logarithm. If they are logits after all, subtract 1 from each"
        )
        if is_sure and self.refuses_probabilities:
            self.trusts_logits = False
            raise EvaluatorError(text)
        if is_sure or self._rows >= _FEW_ROWS:
            warn(text)


def _clipped(
    values: Floats, value_range: tuple[float, float], warn: Callable[[str], None]
) -> Floats:
    """Even a sound net's linear head overshoots the range, and must not outweigh a real win."""
    low, high = value_range
    # On an array as small as a batch's values, min and max take several times as long as this.
    least, most = values.item(values.argmin()), values.item(values.argmax())
    if (low <= least and most <= high) or not math.isfinite(most - least):
        return values  # The engine refuses NaN and infinity, and names their position.
    if max(low - least, most - high) > _ROUNDING_SHARE * (high - low):
        warn(
            f"the evaluator gave a value outside the game's value_range {value_range}. It counts "
            "as the nearer end of that range; squash or rescale the values"
        )
    return values.clip(np.float32(low), np.float32(high))


def _floats(name: str, given: Any) -> Floats:
    if type(given) is np.ndarray and given.dtype == np.float32:
        return given
    with np.errstate(over="ignore"):  # the engine names the position of an infinity
        return numbers(f"the evaluator's {name} are no array: it", given).astype(np.float32)


def _wrong_shape(name: str, given: Floats, wanted: tuple[int, ...]) -> EvaluatorError:
    return EvaluatorError(f"the evaluator gave {name} of shape {given.shape}, not {wanted}")
