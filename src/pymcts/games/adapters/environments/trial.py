"""Plays an environment at random, with fixed seeds, to verify what pymcts is about to rely on."""

import random
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pymcts.games.adapters.environments.copies import Copy, contents_of, is_stock
from pymcts.games.adapters.environments.drivers import Driver, TimeStep
from pymcts.games.adapters.environments.instances import Instance, Outcome
from pymcts.games.adapters.environments.layers import layers, undeclared_layers, users_attributes

_STEPS = 100
_RESET_SEEDS = range(0, 2**31, 107_374_183)  # twenty, spread over all their digits
_LEAST_EPISODES, _MOST_EPISODES = 2, 20
_ENOUGH_STEPS = 300  # No further episode begins after these.
_LONGEST_EPISODE = 300
_SHORT_EPISODES = 12
KEPT_ELSEWHERE = (
    "it goes on differently with the same seed and actions, so part of its state or its "
    "randomness is kept elsewhere, and not in self or self.np_random"
)


class Findings(NamedTuple):
    fault: str | None = None
    """Why a search cannot use copies."""
    is_isolated: bool = True
    """Whether an instance depends on nothing but itself, its seed and its actions."""
    uses_globals: bool = True
    """Whether it may draw from `random` or `np.random`. Random play could miss that."""
    starts_at_random: bool = True
    """Whether the reset's seed could matter, at once or in later steps."""
    drawing_share: float = 0
    """The share of the steps that used a random number."""


class Carried(NamedTuple):
    """What one episode leaves to the next. Attributes are named as in `Class.attribute`."""

    lasting: frozenset[str] = frozenset()
    """Those that add up over episodes, or that may have changed how one went."""
    overwritten: frozenset[str] = frozenset()
    """Those that a reset leaves as they are, and that the next episode only sets again."""
    matters: bool = False
    """Whether an episode went differently after another."""
    follows_play: bool = False
    """Whether that also depended on the other's actions."""


def why_uncopyable(error: Exception) -> str:
    return f"it cannot be copied ({error})"


class Trial:
    def __init__(self, driver: Driver, original: Instance) -> None:
        self._driver, self._original = driver, original
        self._uses_globals = False

    def copies(self) -> Findings:
        """Plays a plain loop, and then the same steps with copies, which have to agree.

        An error in the plain loop is the environment's own, so it is raised as it is.
        """
        generators = len(Copy(self._original.env, 0).generators)
        plain = [step.key for *_, step in self._walk()]
        # Sampling a shared space has given it a generator, which copies seed only from now on.
        if len(Copy(self._original.env, 0).generators) > generators:
            plain = [step.key for *_, step in self._walk()]
        fault, draws = None, 0
        for expected, (twin, step) in zip(plain, self._walk(disturbed=True), strict=True):
            if step.key != expected:
                return Findings(KEPT_ELSEWHERE, is_isolated=False)
            if isinstance(twin, Exception):
                fault = fault or why_uncopyable(twin)
            elif twin and twin.answer.key != expected:
                fault = fault or "a copy of it goes on differently with the same action and dice"
            elif twin:
                draws += twin.has_drawn
        if fault:
            return Findings(fault)
        first, *others = (self._start(seed).instance for seed in _RESET_SEEDS)
        generators, contents = len(Copy(first.env, 0).generators), first.contents()
        differ = any(other.contents() != contents for other in others)
        return Findings(
            uses_globals=self._uses_globals or not is_stock(self._original.env),
            starts_at_random=differ or self._uses_globals or generators > 0,
            drawing_share=draws / _STEPS,
        )

    def started_layers(self) -> list[Any]:
        return layers(self._start(0).instance.env)

    def why_random_start(self) -> str | None:
        first, *others = (
            _attributes(layers(instance.env)) | {"the first observation": [step.key]}
            for instance, step, _ in map(self._start, _RESET_SEEDS)
        )
        names = set().union(*(_differing(first, other) for other in others))
        return f"its reset draws {min(names)} at random" if names else None

    def carried(self) -> Carried:
        """Plays each episode in a new instance, after itself, and after the one before it."""
        lasting: set[str] = set()
        left: set[str] = set()
        matters = follows_play = False
        previous, steps = None, 0
        for seed in range(_MOST_EPISODES):
            used, keys = self._episode(self._original, seed)
            twice, again = self._episode(used, seed)
            left |= self.left_by(used)
            lasting |= _differing(self._after_reset(used), self._after_reset(twice))
            later = self._episode(previous, seed)[1] if previous else keys
            if again != keys or later != keys:
                matters = True
                other = self._episode(self._original, seed, policy=-1 - seed)[0]
                follows_play |= self._episode(other, seed)[1] != again
            previous, steps = used, steps + len(keys)
            if steps >= _ENOUGH_STEPS and seed + 1 >= _LEAST_EPISODES:
                break
        for length in range(1, _SHORT_EPISODES):  # A leftover can equal its first value by luck.
            left |= self.left_by(self._episode(self._original, length, longest=length)[0])
        lasting |= left if matters else set()
        return Carried(frozenset(lasting), frozenset(left - lasting), matters, follows_play)

    def left_by(self, used: Instance) -> set[str]:
        """The attributes that a reset does not put back, among those that a new instance has."""
        new = self._after_reset(self._original)
        is_set = {name for name, contents in new.items() if contents != contents_of(None)}
        return _differing(new, self._after_reset(used)) & is_set

    def _after_reset(self, instance: Instance) -> dict[str, list[Any]]:
        """The attributes of the layers that `independent_episodes` does not cover."""
        stack = layers(self._start(0, instance).instance.env)
        return _attributes(stack, len(undeclared_layers(stack, "independent_episodes")))

    def _start(self, seed: int, instance: Instance | None = None) -> Outcome:
        return (instance or self._original).branch(partial(self._driver.reset, seed=seed), seed)

    def _episode(
        self,
        instance: Instance,
        seed: int,
        policy: int | None = None,
        longest: int = _LONGEST_EPISODE,
    ) -> tuple[Instance, list[Any]]:
        """The instance after a random episode, and its steps. `policy` seeds the actions."""
        rng = random.Random(str(seed if policy is None else policy))
        instance, step, _ = self._start(seed, instance)
        keys = [step.key]
        while not step.is_over and len(keys) <= longest:
            move = partial(self._driver.step, action=rng.choice(step.legal))
            step = instance.advance(move, len(keys)).answer
            keys.append(step.key)
        return instance, keys

    def _walk(
        self, disturbed: bool = False
    ) -> Iterator[tuple[Outcome | Exception | None, TimeStep]]:
        """Yields each reset and step, with what a copy made of the same step if `disturbed`.

        Other instances are then reset on the way too, which shows state that they all share.
        """
        rng, step = random.Random(0), None
        for number in range(_STEPS):
            if step is None or step.is_over:
                instance = self._original.copy(number)
                step = self._advance(instance, partial(self._driver.reset, seed=number), number)
                yield None, step
            move = partial(self._driver.step, action=rng.choice(step.legal))
            twin: Outcome | Exception | None = None
            if disturbed:
                if number % 4 == 1:
                    self._start(_STEPS + number)
                try:
                    twin = instance.branch(move, number, same_generators=True, watch=True)
                except Exception as error:  # Each type has its own way to refuse.
                    twin = error
            step = self._advance(instance, move, number)
            yield twin, step

    def _advance(self, instance: Instance, call: Any, seed: int) -> TimeStep:
        outcome = instance.advance(call, seed)
        self._uses_globals |= outcome.has_drawn
        step: TimeStep = outcome.answer
        return step


def _attributes(stack: list[Any], count: int | None = None) -> dict[str, list[Any]]:
    """The contents of each attribute of the user's layers, and of the functions in the others."""
    found = {}
    for layer in stack[:count]:
        for name, value in users_attributes(layer).items():
            if not name.startswith(("_np_random", "_cached_spec")):
                with suppress(Exception):  # A simulator's own state is opaque.
                    found[f"{type(layer).__name__}.{name}"] = contents_of(value, stack)
    return found


def _differing(first: dict[str, Any], second: dict[str, Any]) -> set[str]:
    return {name for name in first.keys() | second.keys() if first.get(name) != second.get(name)}
