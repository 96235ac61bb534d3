"""Repeats the learner's step: as one graph where the device has them, and the step allows."""

import inspect
import pickle
import random
from collections.abc import Callable, Iterable, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from pymcts.nn.runtimes.checks import Watch
from pymcts.nn.runtimes.cuda import WARM_UP_RUNS, CaptureError, CudaStream, launches

_LIBRARIES = "torch", "numpy", "pymcts"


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
        self._failed_captures = launches.failed_captures

    def run(self, count: int, advance: Callable[[float], None]) -> None:
        self._stream.catch_up()
        try:
            with self._stream.active():
                for number in range(count):
                    self._take_step(is_first=number == 0)
                    advance(1 / count)
        finally:
            self._stream.finish()

    def _take_step(self, is_first: bool) -> None:
        if self._failed_captures != launches.failed_captures:  # Those spoil a graph's generator.
            self._failed_captures = launches.failed_captures
            self._drop_graph()
        is_watched = is_first and self._python_state is not None
        if not (self._replay or self.failure or is_watched) and self._warm_ups >= WARM_UP_RUNS:
            self._capture()
        if self._replay and not is_watched:
            with launches:
                self._replay()
        elif self._replay or self.failure:
            with launches:
                if self._eager_step_differs():
                    self._drop_graph()
        else:
            self._warm_up(may_differ=is_first)

    def _warm_up(self, may_differ: bool) -> None:
        """The second step differs from the first, which makes the optimiser's state."""
        with self._stream.tuning():
            differs = self._eager_step_differs()
        if differs and not may_differ and self._warm_ups >= 2:
            self.failure = self.failure or "your code does something else in each step"
        self._warm_ups += 1

    def _capture(self) -> None:
        try:
            with self._stream.tuning():
                self._replay = self._stream.capture(self._step)
        except CaptureError as error:
            self.failure = str(error)

    def _drop_graph(self) -> None:
        self._replay, self._warm_ups = None, min(self._warm_ups, 1)
        self._stream.drop_graphs()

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


def held_by(code: Iterable[object]) -> list[object]:
    """The variables from outside that these functions read, and those that their helpers do."""
    held = list(code)
    for each in held:  # which grows
        if inspect.isfunction(each) and str(each.__module__).partition(".")[0] not in _LIBRARIES:
            nonlocals, variables, *_ = inspect.getclosurevars(each)
            read = *nonlocals.values(), *variables.values(), *(each.__defaults__ or ())
            held += [x for x in read if not (inspect.isfunction(x) and any(x is y for y in held))]
    return held


def host_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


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
