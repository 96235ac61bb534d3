"""Tries copies of an environment, before a search relies on them."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pymcts.games.adapters.environments.copies import Blank, Copy, seeded_globals
from pymcts.games.adapters.environments.drivers import Driver, Moment

_STEPS = 100
_RESETS = 200
_COMPARISONS = 40
_STEPS_COMPARED = 4


class Findings(NamedTuple):
    fault: str | None = None
    """Why a search cannot use copies."""
    hides: bool = False
    """Whether that is because a copy knows more than its observation shows."""
    uses_globals: bool = False
    starts_at_random: bool = True
    drawing_share: float = 0
    """Of the steps, those that used a random number."""


def try_copies(driver: Driver, blank: Blank) -> Findings:
    """`blank` is the environment before a reset. The same one always gets the same findings."""
    trial = _Trial(driver, blank)
    if fault := trial.first_difference():
        return Findings(fault, uses_globals=trial.uses_globals)
    starts_at_random = trial.starts_at_random()
    hides = starts_at_random and trial.hides()
    fault = "its reset draws something that the observation hides, and a copy would reveal it"
    share = 1 if trial.uses_globals else trial.draws / _STEPS
    return Findings(fault if hides else None, hides, trial.uses_globals, starts_at_random, share)


def why_uncopyable(error: Exception) -> str:
    return f"it cannot be copied ({error})"


class _Trial:
    def __init__(self, driver: Driver, blank: Blank) -> None:
        self._driver, self._blank = driver, blank
        self.uses_globals = False
        self.draws = 0

    def first_difference(self) -> str | None:
        """Plays at random. At each step a copy with the same dice goes first, and has to agree."""
        rng, step = random.Random(0), self._driver.step
        env, moment = self._start(0)
        for number in range(_STEPS):
            if moment.is_over or not moment.legal:
                env, moment = self._start(number)
            action = rng.choice(moment.legal)
            try:
                twin = Copy(env, None)
                expected = self._seeded(number, partial(step, twin.env, action))
            except Exception as error:  # Each type has its own way to refuse.
                return why_uncopyable(error)
            moment = self._seeded(number, partial(step, env, action))
            self.draws += twin.has_drawn()
            if moment.key != expected.key:
                return (
                    "a copy of it goes on differently with the same action and the same dice, so "
                    "part of its state or its randomness is kept elsewhere"
                )
        return None

    def starts_at_random(self) -> bool:
        first, *others = (Copy(self._start(seed)[0], 0) for seed in range(_COMPARISONS))
        differ = any(other.contents != first.contents for other in others)
        return differ or self.uses_globals or bool(first.generators)

    def hides(self) -> bool:
        """Whether two starts that look alike go on differently, with the same actions and dice."""
        seen: dict[object, Any] = {}
        compared = 0
        for seed in range(_RESETS):
            start, moment = self._start(seed)
            if (alike := seen.setdefault(moment.key, start)) is start:
                continue
            if self._line(start, moment, seed) != self._line(alike, moment, seed):
                return True
            if (compared := compared + 1) == _COMPARISONS:
                break
        return False

    def _line(self, start: Any, moment: Moment, seed: int) -> list[object]:
        env, rng, keys = Copy(start, seed).env, random.Random(seed), list[object]()
        while not moment.is_over and moment.legal and len(keys) < _STEPS_COMPARED:
            moment = self._seeded(seed, partial(self._driver.step, env, rng.choice(moment.legal)))
            keys.append(moment.key)
        return keys

    def _start(self, seed: int) -> tuple[Any, Moment]:
        env = self._blank.copy(seed)
        return env, self._seeded(seed, partial(self._driver.reset, env, seed))

    def _seeded(self, seed: int, call: Callable[[], Moment]) -> Moment:
        with seeded_globals(seed) as has_drawn:
            moment = call()
            self.uses_globals |= has_drawn()
        return moment
