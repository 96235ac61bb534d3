"""The loop that takes each batch from the engine, and gives it the evaluator's reply.

This is all the Python that a search runs for each batch, so it is kept quick.
"""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.search.audit import BatchAudit
from pymcts.search.evaluators import BaseEvaluator, BatchFunction, NewReply, Observations
from pymcts.search.interrupts import raise_if_interrupted
from pymcts.search.replies import ReplyReader, split_reply


@dataclass(kw_only=True, eq=False)
class BatchLoop:
    """One list of tasks, while it runs. `Session.start` makes it, and its owner must `close` it.

    `go_on` answers the batches. A caller that answers them itself uses `take` and `give` instead.
    """

    scheduler: _core.Scheduler
    backend: _core.Backend
    evaluator: BaseEvaluator
    evaluate: BatchFunction | None
    threads: int
    replies: ReplyReader
    gathers_legal: bool
    audit: BatchAudit | None
    on_finished: Callable[[int], None] | None
    """Gets the index of each task that has ended."""
    collection_period: float
    """How many seconds an ended task may wait for `on_finished`."""
    refresh: Callable[[], object] | None
    """Is called after `on_finished`, if that may have changed the evaluator."""

    def __post_init__(self) -> None:
        self._rows = 0  # of the batch that awaits its reply
        self._next_collection = 0.0
        self._warnings: set[str] = set()

    def go_on(self, until: float = math.inf, answer: Callable[..., Any] | None = None) -> bool:
        """Answers batches until that time on the monotonic clock. True if all tasks have ended.

        `answer` is that of `Session.run`.
        """
        scheduler = self.scheduler
        with self.evaluator.using(self.threads):
            while (observations := self.take(until)) is not None:
                if answer is None:
                    self._ask_evaluator(observations)
                else:
                    probabilities, values = answer(scheduler)
                    scheduler.give_probabilities(probabilities, values, False)
                del observations  # The scheduler reuses an array only if nobody else holds it.
                if time.monotonic() >= until:
                    break
        return scheduler.done()

    def take(self, until: float = math.inf) -> Observations | None:
        """The next batch; or None when every task has ended, or that time has come."""
        scheduler = self.scheduler
        # The scheduler also returns without a batch now and then, so that Python handles signals.
        while not scheduler.done():
            raise_if_interrupted()
            observations = scheduler.take()
            if self.audit is not None:
                self.audit.taken(scheduler.drain_events(), observations)
            if observations is None or time.monotonic() >= self._next_collection:
                self._collect_finished()
            if observations is not None:
                self._rows = len(observations)
                return observations
            if warning := self.backend.take_warning():
                self._warn(warning)
            if time.monotonic() >= until:
                break
        return None

    def give(
        self, logits: Any, values: Any, legal: NDArray[np.int32] | None = None, lent: bool = False
    ) -> None:
        """Answers the batch just taken. If the reply is refused, the batch still waits.

        The engine reads `lent` arrays in place, and copies any others.
        """
        logits, values = self.replies.read(logits, values, self._rows, legal, self._warn)
        self.scheduler.give_logits(logits, values, lent)
        if self.audit is not None:
            self.audit.given(logits, values)

    def close(self) -> None:
        """Ends the threads and drops the pending leaves, so the trees can be searched again."""
        self.scheduler.close()

    def _ask_evaluator(self, observations: Observations) -> None:
        assert self.evaluate is not None
        # The first replies must have all the logits, since their sums are checked.
        scheduler, is_trusted = self.scheduler, self.replies.trusts_logits
        legal = scheduler.legal_places() if self.gathers_legal and is_trusted else None
        reply = self.evaluate(observations, legal, scheduler)
        lent, may_be_plain = (
            type(reply) is NewReply,
            is_trusted and legal is None and self.audit is None,
        )
        if not (may_be_plain and scheduler.give_if_plain(reply, lent, *self.replies.bounds)):
            self.give(*split_reply("the evaluator", reply), legal, lent)

    def _collect_finished(self) -> None:
        if self.on_finished is not None:
            for index in (finished := self.scheduler.drain_finished()):
                self.on_finished(index)
            if finished and self.refresh is not None:
                # Wait for the workers, which must not be reading the cache when it is emptied.
                self.scheduler.fill_ahead()
                self.refresh()
        if self.collection_period:
            self._next_collection = time.monotonic() + self.collection_period

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            # The text and the place never vary, so Python shows it once and not at every search.
            warnings.warn(text, RuntimeWarning, stacklevel=1)
