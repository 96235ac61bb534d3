"""Repeats the learner's step: as one graph where the device has them, and the step allows."""

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from pymcts.nn import WARM_UP_RUNS, CaptureError, CudaStream, Watch, launches


class EagerSteps:
    failure: str | None = None
    """Why a step that was meant to be a graph is none."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step

    def run(self, count: int, advance: Callable[[float], None]) -> None:
        for _ in range(count):
            with launches:
                self._step()
            advance(1 / count)


class GraphedSteps(EagerSteps):
    """The first steps are eager, and warm the capture up. All of them count as steps.

    A graph runs no Python. So if the step has a user's code in it, `python_state` describes what
    that holds, and the first step of each `run` is eager, to see whether it still does the same.
    """

    def __init__(
        self,
        step: Callable[[], None],
        device: torch.device,
        python_state: Callable[[], object] | None,
    ) -> None:
        super().__init__(step)
        self._python_state = python_state
        self._stream = CudaStream(device, graphs=True, priority=0)  # Self-play's batches go first.
        self._replay: Callable[[], None] | None = None
        self._warm_ups = 0
        self._behaviour: object = None

    def run(self, count: int, advance: Callable[[float], None]) -> None:
        self._stream.catch_up()
        try:
            with self._stream.active():
                for number in range(count):
                    self._step_once(is_checked=number == 0 and self._python_state is not None)
                    advance(1 / count)
        finally:
            self._stream.finish()

    def _step_once(self, is_checked: bool) -> None:
        if self._replay and not is_checked:
            return self._replay()
        if self._replay or self.failure:
            with launches:
                if self._eager_step_differs():
                    self._replay, self._warm_ups = None, 1
            return None
        with self._stream.tuning():
            if self._warm_ups < WARM_UP_RUNS or is_checked:
                # The very first step differs from the rest, since it makes the optimiser's state.
                if self._eager_step_differs() and self._warm_ups >= 2 and not is_checked:
                    self.failure = self.failure or "your code does something else in each step"
                self._warm_ups += 1
                return None
            try:
                self._replay = self._stream.capture(self._step)
            except CaptureError as error:
                self.failure = str(error)
        return self._step_once(is_checked=False)

    def _eager_step_differs(self) -> bool:
        """Takes a step, and says whether it did anything other than the last eager one."""
        if self._python_state is None or self.failure:
            self._step()
            return False
        with _Trace() as trace:
            self._step()
        if any(not tensor.is_cpu for tensor in trace.read):
            self.failure = "your code reads a tensor's numbers"
        before, self._behaviour = self._behaviour, (trace.calls, self._python_state())
        return self._behaviour != before


class _Trace(Watch):
    """Also notes each torch call, with the arguments that a graph would fix for good."""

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
