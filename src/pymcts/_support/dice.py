"""A NumPy generator from a seed, several times sooner than `default_rng` makes one."""

import hashlib
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence


def new_generator(seed: int) -> np.random.Generator:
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
