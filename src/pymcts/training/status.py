"""What `train` tells its `on_status`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Status:
    """What the trainer is doing now."""

    iteration: int
    phase: str
    """For display, such as "self-play", "training" or "reference match"."""
    phase_done: float
    """From 0 to 1, as is `run_done`."""
    run_done: float
