"""The random generators that a user's code may draw from: seeding them, and noticing a draw."""

import functools
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pymcts._support.dice import new_generator


class GeneratorKind(NamedTuple):
    seeded: Callable[[int], Any]
    """Makes a generator from a seed."""
    state: Callable[[Any], object]
    """A generator's state, in a form that `==` can compare."""


def _comparable(state: Any) -> object:
    """The states of NumPy's other bit generators hold arrays, which `==` compares by element."""
    return state if state["bit_generator"] == "PCG64" else pickle.dumps(state)


_KINDS = {
    np.random.Generator: GeneratorKind(
        new_generator, lambda rng: _comparable(rng.bit_generator.state)
    ),
    np.random.RandomState: GeneratorKind(
        lambda seed: np.random.RandomState(np.random.PCG64(seed)),
        lambda rng: _comparable(rng.get_state(legacy=False)),
    ),
    random.Random: GeneratorKind(random.Random, random.Random.getstate),
}
_TORCH = GeneratorKind(
    lambda seed: sys.modules["torch"].Generator().manual_seed(seed),
    lambda rng: rng.get_state().numpy().tobytes(),
)


def generator_kind(cls: type) -> GeneratorKind | None:
    if cls.__name__ == "Generator" and cls.__module__.partition(".")[0] == "torch":
        return _TORCH
    return next((kind for base, kind in _KINDS.items() if issubclass(cls, base)), None)


@functools.lru_cache(maxsize=16)
def seeded_state(kind: GeneratorKind, seed: int) -> object:
    return kind.state(kind.seeded(seed))


@contextmanager
def seeded_globals(seed: int) -> Iterator[Callable[[], bool]]:
    """Seeds `random` and `np.random`, and puts their states back afterwards.

    Yields a function, to be called once, that says whether either has been drawn from since.
    """
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    try:
        first = _first_draws(seed)
        _seed_globals(seed)
        # Comparing the next draws is much quicker than comparing the states.
        yield lambda: (random.random(), np.random.random()) != first
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


@functools.lru_cache(maxsize=1024)
def _first_draws(seed: int) -> tuple[float, float]:
    _seed_globals(seed)
    return random.random(), np.random.random()
