"""The life of a run, which is the same for every trainer:

    with Run(folder) as run:
        ...  # restore the newest checkpoint
        run.begin(config, iteration)
        while not run.should_stop() and budget.allows(...):
            run.step(iterate, save_checkpoint)

Ctrl-C and SIGTERM end it at once, and a file named `stop` ends it after the current iteration.
Every finished iteration is kept.
"""

import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from pymcts._support.settings import Settings
from pymcts._support.signals import caught_once
from pymcts.errors import FileError
from pymcts.nn.storage.finding import RUN_MODEL
from pymcts.runs.checkpoints import Checkpoints
from pymcts.runs.metrics import MetricsFile, Row, has_metrics, run_metrics
from pymcts.runs.trackers import Tracker, tensorboard_tracker, wandb_tracker

log = logging.getLogger("pymcts")


class RunFolder:
    """The files that every run has."""

    def __init__(self, path: Path, checkpoint_kind: str = "checkpoint") -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.csv"
        self.model = path / RUN_MODEL
        self.checkpoints = Checkpoints(path / "checkpoints", checkpoint_kind)

    def rows(self) -> list[Row]:
        """The metrics of the finished iterations, if there are any."""
        return run_metrics(self.metrics) if has_metrics(self.metrics) else []


class Run:
    """Holds a folder for one trainer. It catches the first signal; a second one acts as usual."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._trackers: list[Tracker] = []
        self._stopping = self.is_interrupted = False
        self._interruptible = False

    def __enter__(self) -> Self:
        path = self._folder.path
        with ExitStack() as cleanup:
            try:
                path.mkdir(parents=True, exist_ok=True)
                cleanup.enter_context(FileLock(path / ".lock", timeout=0))
            except Timeout:
                raise FileError(f"another trainer is using {path}") from None
            except OSError as error:
                raise FileError(f"cannot use {path} as a run folder: {error.strerror}") from error
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.enter_context(caught_once(number, self._on_signal))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._cleanup.__exit__(*exception)

    def begin(
        self, config: Settings, done: int, *, tensorboard: bool = False, wandb: str | None = None
    ) -> None:
        """Opens the logs to go on after `done` iterations, and records the settings.

        Call it after every check, so that settings which are refused are never recorded.
        """
        path, enter = self._folder.path, self._cleanup.enter_context
        if tensorboard:
            self._trackers.append(enter(tensorboard_tracker(path, done + 1)))
        if wandb:
            self._trackers.append(enter(wandb_tracker(path, wandb, config.model_dump())))
        self._metrics = MetricsFile(self._folder.metrics, keep_through=done)
        config.write(self._folder.config)

    def should_stop(self) -> bool:
        if (file := self._folder.path / "stop").is_file():
            file.unlink(missing_ok=True)
            log.warning("stopping, as %s asks", file)
            self._stopping = True
        return self._stopping

    def step(self, iterate: Callable[[], Row], save_checkpoint: Callable[[], None]) -> Row | None:
        """Runs one iteration, logs its metrics and saves it. None if a signal cut it short.

        A signal may interrupt `iterate` at any point, but it waits for the saving to end.
        """
        try:
            try:
                self._interruptible = True
                if self._stopping:
                    return None
                row = iterate()
            finally:
                self._interruptible = False
        except KeyboardInterrupt:  # Caught out here, since it can also arrive in the `finally`.
            self._stopping = True
            return None
        # The row goes first. If the run dies in between, resuming drops the row and redoes it.
        self._metrics.append(row)
        save_checkpoint()
        for track in list(self._trackers):
            try:
                track(row)
            except Exception as error:  # A log never ends a run.
                log.warning("a tracker failed, and gets no more metrics: %r", error)
                self._trackers.remove(track)
        return row

    @contextmanager
    def optional(self) -> Iterator[None]:
        """For the measurements that end an iteration. A signal skips them, and keeps the rest."""
        try:
            self._interruptible = True
            yield
        except KeyboardInterrupt:
            self._stopping = self.is_interrupted = True
        finally:
            self._interruptible = False

    def _on_signal(self) -> None:
        self._stopping = self.is_interrupted = True
        if self._interruptible:
            raise KeyboardInterrupt


class Budget:
    """Up to `iterations` in all, and `minutes` from now. Earlier starts took `spent` seconds."""

    def __init__(self, iterations: int | None, minutes: float | None, spent: float = 0) -> None:
        self.iterations = math.inf if iterations is None else iterations
        self._spent = spent
        self._start = time.monotonic() - spent
        self._limit = math.inf if minutes is None else spent + 60 * minutes

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def seconds_now(self) -> float:
        """Those of this start alone."""
        return self.seconds - self._spent

    def used(self, iterations_done: float) -> float:
        """The share of the budget that is used, from 0 to 1."""
        return min(max(iterations_done / self.iterations, self.seconds / self._limit), 1)

    def allows(self, iteration: int, expected_seconds: float | None) -> bool:
        """Give None for the first iteration of a start, which runs however little time there is."""
        in_time = expected_seconds is None or self.seconds + expected_seconds <= self._limit
        return in_time and iteration <= self.iterations
