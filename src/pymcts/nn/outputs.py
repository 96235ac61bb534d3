"""What a module returns: how it is read, and when two answers count as the same."""

import torch
from torch import Tensor

from pymcts.errors import EvaluatorError
from pymcts.search import split_reply

Pair = tuple[Tensor, Tensor]


def tensor_pair(output: object) -> Pair:
    """The logits and the values. A module may return more, such as an auxiliary head."""
    logits, values = split_reply("the module", output)
    if not (isinstance(logits, Tensor) and isinstance(values, Tensor)):
        raise EvaluatorError(
            "the module must return the pair (logits, values) as tensors, "
            f"not as {type(logits).__name__} and {type(values).__name__}"
        )
    return logits, values


def agree(given: Pair, expected: Pair, usual_values: Tensor, tolerance: float = 1e-3) -> bool:
    """Whether two answers differ only by rounding, whatever the unit of their values.

    Values are judged by the spread and the size of `usual_values`, a sample of the module's own.
    Logits are judged one by one, so that a large number that masks a move hides nothing.
    """
    logits, values = (part.double().nan_to_num(0, 0, 0) for part in (expected[0], usual_values))
    units = logits.abs().max().clamp(max=1), values.max() - values.min() + values.abs().max() / 10
    return all(
        ours.numel() == theirs.numel()
        and torch.allclose(
            ours.double().flatten(),
            theirs.double().flatten(),
            rtol=tolerance / 10,
            atol=tolerance * float(unit),
            equal_nan=True,
        )
        for ours, theirs, unit in zip(given, expected, units, strict=True)
    )
