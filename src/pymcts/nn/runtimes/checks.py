"""Checks that a faster form of a module, rewritten or exported, can stand in for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pymcts.search.replies import numbers

_READ_NUMBERS = {"__bool__", "__float__", "__index__", "__int__", "is_nonzero", "item"}
_READ_NUMBERS |= {"__array__", "numpy", "tolist"}
# These return a Python bool. Each is given with the same comparison as a tensor.
_COMPARISONS: dict[str, Callable[..., Tensor]] = {
    "__contains__": lambda tensor, element: (tensor == element).any(),
    "allclose": lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: (
        (
            (a - b).abs() <= atol + rtol * b.abs()  # ONNX has no isclose
        ).all()
    ),
    "equal": lambda a, b: (a == b).all() if a.shape == b.shape else torch.tensor(False),
}
_READ_LAYOUT = {"as_strided", "as_strided_", "is_contiguous", "stride", "untyped_storage"}


def reads_numbers(name: str) -> bool:
    """Whether the torch call of that name hands a tensor's numbers to Python."""
    return name in _READ_NUMBERS or name in _COMPARISONS


def agree(
    given: tuple[Any, Any], expected: tuple[Any, Any], usual_values: Any, tolerance: float = 1e-3
) -> bool:
    """Whether two pairs of a policy and values, as arrays or tensors, differ only by rounding.

    Values may have any unit, so they are judged by the spread and the size of `usual_values`, a
    sample of the module's own. Logits are judged one by one, so that a huge number that masks a
    move does not widen the tolerance for the others.
    """
    logits, values = (
        np.nan_to_num(_flat(part), posinf=0, neginf=0) for part in (expected[0], usual_values)
    )
    units = min(np.abs(logits).max(), 1), np.ptp(values) + np.abs(values).max() / 10
    return all(
        len(ours) == len(theirs)
        and np.allclose(ours, theirs, rtol=tolerance / 10, atol=tolerance * unit, equal_nan=True)
        for ours, theirs, unit in zip(map(_flat, given), map(_flat, expected), units, strict=True)
    )


def _flat(given: Any) -> NDArray[np.float64]:
    return numbers("the module", given).astype(np.float64).ravel()


class Watch(TorchFunctionMode):
    """Notices when a `forward` looks inside a tensor, since it may then treat batches differently.

    It sees the torch calls that this thread makes inside its block.
    """

    def __init__(self) -> None:
        super().__init__()
        self.read: list[Tensor] = []
        """The tensors whose numbers went to Python, which may have branched on them."""
        self.measured: list[Tensor] = []
        """The tensors given to `len`."""
        self.read_layout = False
        """Whether anything was done that depends on how a tensor lies in memory."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in _READ_NUMBERS:
            self.read.append(args[0].clone())
        elif name in _COMPARISONS:
            self.read.append(_COMPARISONS[name](*args, **(kwargs or {})))
        elif name == "__len__":
            self.measured.append(args[0])
        elif name in _READ_LAYOUT:
            self.read_layout = True
        return func(*args, **(kwargs or {}))
