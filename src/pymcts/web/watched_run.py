"""A training run as the page follows it: its curves, and the players of its snapshots."""

import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

from pymcts.arena import Player
from pymcts.runs.metrics import MetricsFollower, Row, has_metrics
from pymcts.runs.report import summary
from pymcts.runs.run import RunFolder
from pymcts.web.views import View

_MOST_ROWS = 400
_RATINGS = {"elo", "elo_low", "elo_high", "mean_return"}
_CURVES = {"seconds", "policy_loss", "value_loss", *_RATINGS}

Snapshot: TypeAlias = int | Literal["latest"]
"""The iteration of a checkpoint, or the run's current model."""


class WatchedRun:
    """`view` and `player` share no state, so each may be called by a thread of its own."""

    def __init__(self, folder: Path, load: Callable[[Path], Player]) -> None:
        """`load` makes the player of one of the run's model files."""
        self._folder = RunFolder(folder)
        self._metrics = MetricsFollower(self._folder.metrics)
        self._curves = _curves_view([])
        # The time of change is part of the key, since training replaces the latest model.
        self._load = lru_cache(4)(lambda path, _changed_at: load(path))

    def view(self) -> View:
        if self._metrics.has_changed and has_metrics(self._folder.metrics):
            self._curves = _curves_view(self._metrics.rows())
        return self._curves | {"snapshots": self._folder.checkpoints.iterations()}

    def player(self, snapshot: Snapshot) -> Player:
        checkpoints = self._folder.checkpoints
        if snapshot != "latest" and snapshot not in checkpoints.iterations():
            raise LookupError(f"there is no snapshot {snapshot}; a run keeps only its latest few")
        path = self._folder.model if snapshot == "latest" else checkpoints.path(snapshot)
        return self._load(path, path.stat().st_mtime_ns)


def _curves_view(rows: list[Row]) -> View:
    """A long run is thinned to about `_MOST_ROWS` rows, but keeps every row that has a rating."""
    step = max(math.ceil(len(rows) / _MOST_ROWS), 1)
    shown = (row for n, row in enumerate(rows) if n % step == 0 or row.keys() & _RATINGS)
    return {
        "summary": summary(rows),
        "rows": [
            {name: row[name] for name in row.keys() & _CURVES if math.isfinite(row[name])}
            for row in shown
        ],
    }
