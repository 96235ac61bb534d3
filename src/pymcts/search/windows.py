"""Cuts episodes into windows of consecutive steps, for recurrent nets and n-step targets."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts._support.arguments import flag, whole
from pymcts.errors import AuditError
from pymcts.search.results import Episode

_Step: TypeAlias = tuple[Episode, int]
_SAMPLED = ("plies", "observations", "legal", "policies", "values")


@dataclass(frozen=True, eq=False)
class Window:
    """Every array is [T, batch, ...]. A step is one of an episode's samples."""

    valid: NDArray[np.bool_]
    """False once a column has run out of episodes; the other arrays hold zeros there."""
    starts: NDArray[np.bool_]
    """True on the first step of an episode."""
    episodes: NDArray[np.int64]
    steps: NDArray[np.int64]
    """Counts from 0 in each episode."""
    actions: NDArray[np.int64]
    """The move played from this step."""
    plies: NDArray[np.int32]
    observations: NDArray[np.float32]
    legal: NDArray[np.bool_]
    policies: NDArray[np.float32]
    values: NDArray[np.float32]


def training_windows(
    episodes: Iterable[Episode], length: int, batch_size: int, *, audit: bool = False
) -> Iterator[Window]:
    """Lays episodes end to end in `batch_size` columns, and yields `length` steps at a time.

    Each window begins with the last row of the one before, so every pair of consecutive steps lies
    in exactly one window. `episodes` is read only as far as needed, and may be endless.
    """
    length = whole("length", length, 2, 2**20)
    batch_size = whole("batch_size", batch_size, 1, 2**20)
    if not flag("audit", audit):
        return _cut(iter(episodes), length, batch_size)
    auditor = WindowAudit()
    return auditor.checked(_cut(map(auditor.admit, episodes), length, batch_size))


def _cut(episodes: Iterator[Episode], length: int, batch_size: int) -> Iterator[Window]:
    columns: list[deque[_Step]] = [deque() for _ in range(batch_size)]
    overlap = 0
    while True:
        for column in columns:
            while len(column) < length and (episode := next(episodes, None)) is not None:
                if not isinstance(episode, Episode):
                    raise TypeError(f"episodes must hold Episodes, not {type(episode).__name__}")
                column.extend((episode, step) for step in range(len(episode.plies)))
        if all(len(column) <= overlap for column in columns):
            return
        yield _gather(columns, length)
        for column in columns:
            for _ in range(min(length - 1, len(column))):
                column.popleft()
        overlap = 1


def _gather(columns: list[deque[_Step]], length: int) -> Window:
    shape = (length, len(columns))
    sample = next(column[0][0] for column in columns if column)
    arrays: dict[str, NDArray[Any]] = {
        name: np.zeros_like(rows := getattr(sample, name), shape=shape + rows.shape[1:])
        for name in _SAMPLED
    }
    valid = np.zeros(shape, bool)
    episodes, steps, actions = np.zeros((3, *shape), np.int64)
    for b, column in enumerate(columns):
        for t, (episode, step) in zip(range(length), column, strict=False):
            valid[t, b], episodes[t, b], steps[t, b] = True, episode.id, step
            actions[t, b] = episode.actions[episode.plies[step]]
            for name, array in arrays.items():
                array[t, b] = getattr(episode, name)[step]
    return Window(valid, valid & (steps == 0), episodes, steps, actions, **arrays)


class WindowAudit:
    """Compares windows with the episodes that went in. Holds only episodes still being cut."""

    def __init__(self) -> None:
        self._waiting: dict[int, deque[Episode]] = {}  # by id, which two runs may both use
        self._last: dict[int, _Step] = {}  # by column

    def admit(self, episode: Episode) -> Episode:
        if isinstance(episode, Episode) and len(episode.plies):
            self._waiting.setdefault(episode.id, deque()).append(episode)
        return episode

    def checked(self, windows: Iterable[Window]) -> Iterator[Window]:
        for window in windows:
            for column in range(window.valid.shape[1]):
                self._check_column(window, column)
            yield window
        cut_short = [step[0].id for step in self._last.values() if not _is_last(step)]
        if lost := [*self._waiting, *cut_short]:
            raise AuditError(f"the windows lost steps of episode {lost[0]}")

    def _check_column(self, window: Window, b: int) -> None:
        for t in np.flatnonzero(window.valid[:, b]):
            found = (int(window.episodes[t, b]), int(window.steps[t, b]))
            where = f"row {t} of window column {b} (episode {found[0]}, step {found[1]})"
            last = self._last.get(b)
            if last is not None and t == 0:
                expected, fault = last, "does not overlap the window before by one step"
            elif last is not None and not _is_last(last):
                expected, fault = (last[0], last[1] + 1), "does not follow the step before"
            else:
                expected, fault = (self._begin(found[0], where), 0), "does not restart at step 0"
            episode, step = self._last[b] = expected
            if found != (episode.id, step):
                raise AuditError(f"{where} {fault}")
            if window.starts[t, b] != (step == 0):
                raise AuditError(f"{where} has the wrong mark for the start of an episode")
            if window.actions[t, b] != episode.actions[episode.plies[step]]:
                raise AuditError(f"{where} records a move that was not played")
            for name in _SAMPLED:
                if not np.array_equal(getattr(window, name)[t, b], getattr(episode, name)[step]):
                    raise AuditError(f"{where} holds the {name} of another step")

    def _begin(self, episode_id: int, where: str) -> Episode:
        if episode_id not in self._waiting:
            raise AuditError(f"{where} begins an episode that was not given, or begins it twice")
        episode = self._waiting[episode_id].popleft()
        if not self._waiting[episode_id]:
            del self._waiting[episode_id]
        return episode


def _is_last(step: _Step) -> bool:
    episode, index = step
    return index == len(episode.plies) - 1
