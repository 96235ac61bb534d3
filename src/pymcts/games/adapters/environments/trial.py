"""Tries copies of an environment, before a search relies on them."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pymcts.games.adapters.environments.copies import Blank, Copy, seeded_globals
from pymcts.games.adapters.environments.drivers import Driver, Moment

_STEPS = 100
_RESETS = 200
_DRAWS = 4  # of each step that draws
_LONGEST_LINE = 50
_STEPS_COMPARED = 1000  # in all for the resets, and as many again for the steps


class Findings(NamedTuple):
    fault: str | None = None
    """Why a search cannot use copies."""
    hides: bool = False
    """Whether that is because a copy knows more than its observation shows."""
    may_hide: bool = False
    """Whether its resets differ, and no two looked alike, so that they could not be compared."""
    uses_globals: bool = True
    """Whether it may draw from `random` or `np.random`. Random play could miss that."""
    starts_at_random: bool = True
    drawing_share: float = 0
    """Of the steps, those that used a random number."""


def try_copies(driver: Driver, blank: Blank) -> Findings:
    """The same environment always gets the same findings."""
    generators = len(blank.copy(0).generators)
    fault = (trial := _Trial(driver, blank)).first_difference()
    if len(blank.copy(0).generators) > generators:  # It samples a space, which now has one too.
        fault = (trial := _Trial(driver, blank)).first_difference()
    if fault:
        return Findings(fault)
    starts_at_random, is_stock = trial.starts_at_random(), blank.copy(0).is_stock()
    starts = (trial.start(seed) for seed in range(_RESETS * starts_at_random))
    hides = trial.any_hides([starts]) or trial.any_hides(map(trial.outcomes, trial.drawing_steps))
    fault = "it draws something that its observation hides, and a copy would reveal it"
    return Findings(
        fault=fault if hides else None,
        hides=hides,
        may_hide=starts_at_random and not trial.has_compared,
        uses_globals=trial.uses_globals or not is_stock,
        starts_at_random=starts_at_random,
        drawing_share=len(trial.drawing_steps) / _STEPS,
    )


def why_uncopyable(error: Exception) -> str:
    return f"it cannot be copied ({error})"


class _Trial:
    def __init__(self, driver: Driver, blank: Blank) -> None:
        self._driver, self._blank = driver, blank
        self._steps_left = 0
        self.uses_globals = self.has_compared = False
        self.drawing_steps: list[tuple[Any, int]] = []
        """Each is an environment, and an action that drew in it."""

    def first_difference(self) -> str | None:
        """Plays at random. At each step a copy with the same dice goes first, and has to agree."""
        rng = random.Random(0)
        env, moment = self.start(0)
        for number in range(_STEPS):
            if moment.is_over or not moment.legal:
                env, moment = self.start(number)
            action = rng.choice(moment.legal)
            try:
                before, twin = Copy(env, 0).env, Copy(env, None)
                expected, has_drawn = self._seeded(self._driver.step, twin.env, action, number)
            except Exception as error:  # Each type has its own way to refuse.
                return why_uncopyable(error)
            if has_drawn or twin.has_drawn():
                self.drawing_steps.append((before, action))
            moment, _ = self._seeded(self._driver.step, env, action, number)
            if moment.key != expected.key:
                return (
                    "a copy of it goes on differently with the same action and the same dice, so "
                    "part of its state or its randomness is kept elsewhere"
                )
        return None

    def starts_at_random(self) -> bool:
        first, *others = (Copy(self.start(seed)[0], 0) for seed in range(_RESETS // 10))
        differ = any(other.contents != first.contents for other in others)
        return differ or self.uses_globals or bool(first.generators)

    def start(self, seed: int) -> tuple[Any, Moment]:
        env = self._blank.copy(seed).env
        return env, self._seeded(self._driver.reset, env, seed, seed)[0]

    def outcomes(self, step: tuple[Any, int]) -> Iterator[tuple[Any, Moment]]:
        for seed in range(_DRAWS):
            env = Copy(step[0], seed).env
            yield env, self._seeded(self._driver.step, env, step[1], seed)[0]

    def any_hides(self, draws: Iterable[Iterable[tuple[Any, Moment]]]) -> bool:
        self._steps_left = _STEPS_COMPARED
        return any(map(self._hides, draws))

    def _hides(self, outcomes: Iterable[tuple[Any, Moment]]) -> bool:
        """Whether two that look alike go on differently, with the same actions and dice."""
        seen: dict[object, Any] = {}
        for seed, (env, moment) in enumerate(outcomes):
            if (alike := seen.setdefault(moment.key, env)) is env:
                continue
            self.has_compared = True
            pair = Copy(env, seed), Copy(alike, seed)
            if pair[0].contents != pair[1].contents and self._part(pair, moment, seed):
                return True
        return False

    def _part(self, pair: tuple[Copy, Copy], moment: Moment, seed: int) -> bool:
        rng = random.Random(seed)
        for number in range(min(_LONGEST_LINE, self._steps_left)):
            if moment.is_over or not moment.legal:
                break
            self._steps_left -= 1
            action = rng.choice(moment.legal)
            moment, other = (
                self._seeded(self._driver.step, each.env, action, number)[0] for each in pair
            )
            if moment.key != other.key:
                return True
        return False

    def _seeded(
        self, method: Callable[[Any, int], Moment], env: Any, number: int, seed: int
    ) -> tuple[Moment, bool]:
        with seeded_globals(seed) as has_drawn:
            moment, drew = method(env, number), has_drawn()
        self.uses_globals |= drew
        return moment, drew
