"""Copies of an environment that have all of its state, and none of its luck.

`copy.deepcopy` will not do. It gives a new environment for any class that inherits `EzPickle`, and
for the others it copies the random generators, and with them the future.
"""

import copy
import functools
import io
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.wrappers import HumanRendering, RecordVideo, RenderCollection

_PLAIN = frozenset({str, int, float, bool, type(None), bytes, tuple, list, dict, np.ndarray})


class _Dice(NamedTuple):
    """A kind of random generator."""

    seeded: Callable[[int], Any]
    state: Callable[[Any], object]


_NUMPY = _Dice(np.random.default_rng, lambda rng: pickle.dumps(rng.bit_generator.state))
_LEGACY = _Dice(
    lambda seed: np.random.RandomState(np.random.PCG64(seed)),
    lambda rng: pickle.dumps(rng.get_state(legacy=False)),
)
_PYTHON = _Dice(random.Random, random.Random.getstate)
_TORCH = _Dice(
    lambda seed: sys.modules["torch"].Generator().manual_seed(seed),
    lambda rng: rng.get_state().numpy().tobytes(),
)


@functools.lru_cache(maxsize=1024)
def _dice_of(kind: type) -> _Dice | None:
    if (kind.__module__, kind.__name__) == ("torch._C", "Generator"):
        return _TORCH
    known = {np.random.Generator: _NUMPY, np.random.RandomState: _LEGACY, random.Random: _PYTHON}
    return next((dice for base, dice in known.items() if issubclass(kind, base)), None)


@functools.lru_cache(maxsize=1024)
def _is_constant(kind: type) -> bool:
    """pygame's objects only draw, which a copy never does."""
    is_code = issubclass(kind, type | FunctionType | ModuleType)
    return is_code or issubclass(kind, EnvSpec | np.dtype) or kind.__module__.startswith("pygame")


class _Constant(NamedTuple):
    value: object


class Copy:
    """An environment, and whether it has drawn a random number since it was made."""

    def __init__(self, env: Any, generators: list[tuple[_Dice, Any]]) -> None:
        self.env = env
        self._generators = [(dice, rng, dice.state(rng)) for dice, rng in generators]

    def has_drawn(self) -> bool:
        return any(dice.state(rng) != before for dice, rng, before in self._generators)


class Snapshot:
    """An environment at one moment. Raises whatever pickle does if it holds something opaque."""

    def __init__(self, env: Any) -> None:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(env)
        self._content, self._left_out = file.getvalue(), pickler.left_out
        self._dice = {n: dice for n, each in enumerate(self._left_out) if (dice := _dice_of(type(each)))}

    @property
    def key(self) -> Hashable:
        """Equal only for environments in the same state, whatever their generators'."""
        return self._content

    @property
    def has_generators(self) -> bool:
        return bool(self._dice)

    def copy(self, seed: int | None) -> Copy:
        """With generators made from `seed`. None copies the original's, as they are now."""
        objects = self._left_out.copy()
        for count, (n, dice) in enumerate(self._dice.items()):
            objects[n] = copy.deepcopy(objects[n]) if seed is None else dice.seeded(seed + (count << 32))
        env = _Unpickler(self._content, objects).load()
        return Copy(env, [(dice, objects[n]) for n, dice in self._dice.items()])


class _Pickler(pickle.Pickler):
    """Leaves out the generators, and what never changes. All copies share the latter."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.left_out: list[Any] = []
        self._numbers: dict[int, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        if (kind := type(value)) in _PLAIN:
            return None
        if kind is _Constant:
            value = value.value
        elif not (_is_constant(kind) or _dice_of(kind) or _is_unused_space(value)):
            return None
        number = self._numbers.setdefault(id(value), len(self.left_out))
        if number == len(self.left_out):
            self.left_out.append(value)
        return number

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, HumanRendering | RecordVideo | RenderCollection):
            return _same, (value.env,)
        if not (isinstance(value, EzPickle) or "render_mode" in getattr(value, "__dict__", ())):
            return NotImplemented
        attributes = vars(value).copy()
        if attributes.get("render_mode") == "human":
            attributes["render_mode"] = None
        if type(value).__module__.startswith("gymnasium.envs.toy_text.") and "P" in attributes:
            attributes["P"] = _Constant(attributes["P"])  # The transitions: thousands in Taxi.
        return _blank, (type(value),), attributes, None, None, _fill


def _is_unused_space(value: object) -> bool:
    return isinstance(value, gymnasium.Space) and value._np_random is None


def _same(value: Any) -> Any:
    return value


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _fill(value: object, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, objects: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._objects = objects

    def persistent_load(self, number: int) -> Any:
        return self._objects[number]


@contextmanager
def seeded_globals(seed: int) -> Iterator[Callable[[], bool]]:
    """For an environment that draws from `random` or `np.random`. Yields whether it has."""

    def states() -> tuple[object, object]:
        return random.getstate(), _LEGACY.state(np.random)

    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        before = states()
        yield lambda: states() != before
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
