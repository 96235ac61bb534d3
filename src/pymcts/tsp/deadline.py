"""A time limit that can stop a tour halfway, since one batch of large tours takes seconds."""

import math
import time
from dataclasses import dataclass


class OutOfTimeError(Exception):
    """Ends the work on a batch, whose best tours so far are the answer."""


@dataclass(frozen=True)
class Deadline:
    at: float  # by time.monotonic()

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    def check(self) -> float:
        """The seconds that are left. Raises OutOfTimeError if there are none."""
        if (seconds := self.at - time.monotonic()) <= 0:
            raise OutOfTimeError
        return seconds


NEVER = Deadline(math.inf)
