"""The random generators that a user's game may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np


@contextmanager
def seeded_generators() -> Iterator[None]:
    """Seeds Python's and NumPy's global generators, and restores them afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def generator_states(game: Any) -> list[object]:
    """The states of the two global generators, and of any that is an attribute of `game`."""
    states: list[object] = []
    for each in (random, np.random, *getattr(game, "__dict__", {}).values()):
        if each is random or type(each) is random.Random:
            states.append(each.getstate())
        elif each is np.random or isinstance(each, np.random.RandomState):
            _, words, position, *_ = cast(tuple[Any, ...], each.get_state())
            states.append((words[0], position))
        elif isinstance(each, np.random.Generator):
            states.append(repr(each.bit_generator.state))
    return states
