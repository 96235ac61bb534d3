"""Seeds, and the random generators that are made from them."""

import hashlib
import pickle
import random
import secrets
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from pymcts._support.arguments import checked_seed


def resolve_seed(seed: int | None) -> int:
    """The user's seed, or for None a random one."""
    return secrets.randbits(64) if seed is None else checked_seed(seed)


def generator_states(holder: object = None) -> list[object]:
    """The states of Python's and NumPy's global generators, and of any in `holder`'s attributes.

    Two results are equal unless one of those generators was used in between.
    """
    states: list[object] = []
    for source in (random, np.random, *getattr(holder, "__dict__", {}).values()):
        if source is random or type(source) is random.Random:
            states.append(source.getstate())
        elif source is np.random or isinstance(source, np.random.RandomState):
            states.append(pickle.dumps(source.get_state(legacy=False)))
        elif isinstance(source, np.random.Generator):
            states.append(pickle.dumps(source.bit_generator.state))
    return states


def new_generator(seed: int) -> np.random.Generator:
    """Several times as quick as `default_rng`, for games that need a generator at each step."""
    return np.random.Generator(np.random.PCG64(_HashedSeed(seed)))  # type: ignore[arg-type]


class _HashedSeed(ISpawnableSeedSequence):
    def __init__(self, seed: int) -> None:
        self._seed, self._spawned = seed, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        size = n_words * np.dtype(dtype).itemsize
        return np.frombuffer(hashlib.shake_128(b"%d" % self._seed).digest(size), dtype)

    def spawn(self, n_children: int) -> Any:
        parent = np.random.SeedSequence(self._seed, n_children_spawned=self._spawned)
        self._spawned += n_children
        return parent.spawn(n_children)
