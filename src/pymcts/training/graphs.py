"""Repeats the learner's step: as one graph where the device has them, and the step allows."""

from collections.abc import Callable

import torch

from pymcts.nn.runtimes.cuda import WARM_UP_RUNS, CaptureError, CudaStream, capture_lock
from pymcts.training.own_code import OwnCode


class EagerSteps:
    failure: str | None = None
    """Why the step is not a graph, if it was meant to be one."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step

    def run(self, count: int, advance: Callable[[float], None]) -> None:
        for _ in range(count):
            with capture_lock:
                self._step()
            advance(1 / count)


class GraphedSteps(EagerSteps):
    """The first steps are eager, and warm the capture up. All of them count as steps.

    If the step has the user's code in it, the first step of each `run` is eager too. That shows
    whether the code still does what the graph does.
    """

    def __init__(
        self,
        step: Callable[[], None],
        device: torch.device,
        own_code: OwnCode | None,
    ) -> None:
        super().__init__(step)
        self._own_code = own_code
        self._stream = CudaStream(device, graphs=True, priority=0)  # Self-play's batches go first.
        self._replay: Callable[[], None] | None = None
        self._warm_ups = 0
        self._behaviour: object = None
        self._failed_captures = capture_lock.failed_captures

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
        # A failed capture, on any thread, spoils the random generator that our graph uses.
        if self._failed_captures != capture_lock.failed_captures:
            self._failed_captures = capture_lock.failed_captures
            self._drop_graph()
        is_watched = is_first and self._own_code is not None
        if not (self._replay or self.failure or is_watched) and self._warm_ups >= WARM_UP_RUNS:
            self._capture()
        if self._replay and not is_watched:
            with capture_lock:
                self._replay()
        elif self._replay or self.failure:
            with capture_lock:
                if self._eager_step_differs():
                    self._drop_graph()
        else:
            self._warm_up(may_differ=is_first)

    def _warm_up(self, may_differ: bool) -> None:
        """Takes an eager step, and rules out a graph if it differs from the step before.

        The first two steps always differ, since the first creates the optimiser's state.
        """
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
        if self._own_code is None or self.failure:
            self._step()
            return False
        before = self._behaviour
        self._behaviour, reads_numbers = self._own_code.observe(self._step)
        if reads_numbers:
            self.failure = "your code reads a tensor's numbers"
        return self._behaviour != before
