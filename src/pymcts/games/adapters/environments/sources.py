"""Where each episode gets its instance, and what becomes of that when the episode ends."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from pymcts.errors import GameError
from pymcts.games.adapters.environments.drivers import Driver, TimeStep
from pymcts.games.adapters.environments.instances import Instance
from pymcts.games.adapters.environments.layers import how_to_declare
from pymcts.games.adapters.environments.originals import Original
from pymcts.games.adapters.environments.trial import Trial

_ENDINGS_BETWEEN_CHECKS = 256


class Source(ABC):
    repeats = False
    """Whether an episode depends only on its seed and its actions."""
    is_single = True
    """Whether episodes must be played one after another, and in this process."""

    @abstractmethod
    def take(self, seed: int) -> tuple[Instance, Callable[[], Instance]]:
        """An instance to reset, and a way to get another for playing the same episode again."""

    def finish(self, instance: Instance, ending: TimeStep) -> None:  # noqa: B027
        """Called when an episode has ended in `instance`."""


class Copies(Source):
    """A new copy of the original for each episode."""

    repeats = True

    def __init__(self, original: Original) -> None:
        self.original = original
        self.is_single = bool(original.instance.snapshots) and original.make is None

    def take(self, seed: int) -> tuple[Instance, Callable[[], Instance]]:
        again = partial(self.original.copy, seed)
        return again(), again


class WatchedCopies(Copies):
    """Refuses an environment that turns out to keep something from one episode for the next.

    The trial played at random, so it misses what only success sets off, such as a next level.
    """

    def __init__(self, original: Original, driver: Driver, harmless: frozenset[str]) -> None:
        super().__init__(original)
        self._driver, self._harmless = driver, harmless
        self._endings, self._best = 0, (False, -math.inf)

    def finish(self, instance: Instance, ending: TimeStep) -> None:
        self._endings += 1
        success = not ending.is_truncated, max(ending.rewards)
        if success > self._best or self._endings % _ENDINGS_BETWEEN_CHECKS == 0:
            trial = Trial(self._driver, self.original.instance)
            if left := trial.left_by(instance) - self._harmless:
                raise GameError(why_not_independent(left))
            self._best = max(success, self._best)


def why_not_independent(names: frozenset[str] | set[str]) -> str:
    return (
        f"{min(names, default='something')} carries over from one episode to the next. If that "
        f"changes no episode, {how_to_declare('independent_episodes')}. To play the episodes one "
        f"after another, {how_to_declare('independent_episodes', False)}"
    )


class Succession(Source):
    """Each episode goes on from the one before it, as in the user's own loop."""

    def __init__(self, original: Original) -> None:
        self._original, self._latest = original, original.instance

    def __reduce__(self) -> tuple[Any, ...]:
        return Succession, (self._original,)

    def take(self, seed: int) -> tuple[Instance, Callable[[], Instance]]:
        again = partial(self._latest.copy, seed)
        if self._latest.state is not None:  # It is still being played, so it may change.
            again = partial(again().copy, seed)
        self._latest = again()
        return self._latest, again


class Pool(Source):
    """Instances that serve one episode after another, for an environment without sound copies.

    If `is_single`, every episode begins in the same one, so that whatever carries over does.
    """

    def __init__(self, make: Callable[[int], Instance], is_single: bool) -> None:
        self._make, self.is_single = make, is_single
        self._idle: list[Instance] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make, self.is_single)

    def take(self, seed: int) -> tuple[Instance, Callable[[], Instance]]:
        self._idle = self._idle or [self._make(seed)]
        return self._idle[0] if self.is_single else self._idle.pop(), partial(self._make, seed)

    def finish(self, instance: Instance, ending: TimeStep) -> None:
        if not self.is_single:
            self._idle.append(instance)


class SoleInstance(Pool):
    """For an environment whose instances share state. Even a replay uses the same instance."""

    def take(self, seed: int) -> tuple[Instance, Callable[[], Instance]]:
        instance, _ = super().take(seed)
        return instance, lambda: instance
