"""Tells whether a step with the user's net or loss in it behaves as it did before.

A graph runs no Python. So it may stand for such a step only while the step makes the same torch
calls, and changes nothing that its Python code could branch on later.
"""

import pickle
import random
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from pymcts.nn.runtimes.checks import Watch
from pymcts.nn.runtimes.copying import all_but_weights, outside_variables
from pymcts.training.own_loss import Loss


class OwnCode(NamedTuple):
    net: nn.Module
    loss: Loss | None

    def observe(self, step: Callable[[], None]) -> tuple[object, bool]:
        """Takes the step. Returns a record to compare, and whether it read the device's numbers."""
        with _Trace() as trace:
            step()
        forwards = {getattr(each.forward, "__func__", None) for each in self.net.modules()}
        variables = all_but_weights(self.net, outside_variables([self.loss, *forwards]))
        # A rare branch on a random number shows in no call, but the draw moves its generator.
        generators = random.getstate(), pickle.dumps(np.random.get_state())
        return (trace.calls, variables, generators), any(not x.is_cpu for x in trace.read)


class _Trace(Watch):
    """Notes each torch call, with the arguments that a graph would fix for good."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[object] = []

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        fixed = list(map(_as_fixed, tree_leaves((args, kwargs))))
        self.calls.append((getattr(func, "__name__", ""), fixed))
        return super().__torch_function__(func, types, args, kwargs)


def _as_fixed(argument: object) -> object:
    """Its value, unless a graph would read that afresh from the device."""
    if isinstance(argument, np.ndarray) or (isinstance(argument, Tensor) and argument.is_cpu):
        return repr(argument.tolist())
    return repr(argument) if isinstance(argument, Number | str | slice) else type(argument)
