"""Copies of an environment that have all of its state, and none of its luck.

`copy.deepcopy` will not do. It gives a new environment for any class that inherits `EzPickle`, and
for the others it copies the random generators, and with them the future. pickle can be taught
better, but then takes several times as long as the step that the copy is for.
"""

import copy
import functools
import io
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle
from gymnasium.wrappers import HumanRendering, RecordVideo, RenderCollection

from pymcts._support.dice import new_generator

_ATOMS = frozenset(
    {str, int, float, bool, type(None), bytes, range, np.int64, np.float32, np.float64, np.bool_}
)
_CONSTANTS = type, ModuleType, Enum, EnvSpec, np.dtype, np.number
_STOCK = "builtins", "collections", "numpy", "gymnasium", "pettingzoo", "chess"
_FOR_DRAWING = "Surface", "Clock", "Font"  # of pygame


_Answer = TypeVar("_Answer")


def _by_type(function: Callable[[type], _Answer]) -> Callable[[type], _Answer]:
    return functools.lru_cache(maxsize=1024)(function)


class _Dice(NamedTuple):
    """A kind of random generator."""

    seeded: Callable[[int], Any]
    state: Callable[[Any], object]


def _flat(state: Any) -> object:
    """PCG64's compares as it is, and the others' hold arrays."""
    return state if state["bit_generator"] == "PCG64" else pickle.dumps(state)


_NUMPY = _Dice(new_generator, lambda rng: _flat(rng.bit_generator.state))
_LEGACY = _Dice(
    lambda seed: np.random.RandomState(np.random.PCG64(seed)),
    lambda rng: _flat(rng.get_state(legacy=False)),
)
_PYTHON = _Dice(random.Random, random.Random.getstate)
_TORCH = _Dice(
    lambda seed: sys.modules["torch"].Generator().manual_seed(seed),
    lambda rng: rng.get_state().numpy().tobytes(),
)


class Copy:
    """A copy of an environment, with generators made from `seed`. None copies the original's.

    It raises whatever pickle would if the environment holds something opaque, such as a lock.
    """

    def __init__(self, original: Any, seed: int | None, *, new_spaces: bool = False) -> None:
        self.contents: list[Any] = []
        """Equal only for environments in the same state, whatever their generators'."""
        self.generators: list[tuple[_Dice, Any, object]] = []
        """Each with its first state."""
        self._seed, self._new_spaces = seed, new_spaces
        self._made: dict[int, tuple[Any, int, Any]] = {}  # The original keeps its id from reuse.
        self.env = self._copy(original)

    def has_drawn(self) -> bool:
        return any(dice.state(rng) != first for dice, rng, first in self.generators)

    def is_stock(self) -> bool:
        """Whether all its code is the libraries' own, which leaves the global generators alone."""
        kinds = {each for each in self.contents if isinstance(each, type)}
        libraries = {kind.__module__.partition(".")[0] for kind in kinds}
        return FunctionType not in kinds and libraries.issubset(_STOCK)

    def _copy(self, value: Any) -> Any:
        if (known := self._made.get(id(value))) is not None:
            self.contents.append((known[1],))
            return known[0]
        self.contents.append(kind := type(value))
        return _method_for(kind)(self, value)

    def _note(self, value: Any, made: Any) -> Any:
        self._made[id(value)] = made, len(self._made), value
        return made

    def _fill(self, made: Any, items: Any) -> Any:
        """`made` already holds the atoms."""
        note = self.contents.append
        for place, item in items:
            note(place)
            if type(item) in _ATOMS:
                note(item)
            else:
                made[place] = self._copy(item)
        note(len(made))
        return made

    def _dict(self, value: dict[Any, Any]) -> Any:
        return self._fill(self._note(value, value.copy()), value.items())

    def _list(self, value: list[Any]) -> Any:
        return self._fill(self._note(value, value.copy()), enumerate(value))

    def _tuple(self, value: tuple[Any, ...]) -> Any:
        if _ATOMS.issuperset(map(type, value)):
            return self._share(value)
        return tuple(self._fill(list(value), enumerate(value)))

    def _array(self, value: Any) -> Any:
        if value.dtype.hasobject:
            return self._rebuild(value)
        self.contents += value.shape, value.tobytes()
        return self._note(value, value.copy("K"))

    def _share(self, value: Any) -> Any:
        self.contents.append(value)
        return value

    def _space(self, value: Any) -> Any:
        """It has no state until it is sampled."""
        if self._new_spaces:
            made = self._object(value, left_out="_np_random")
            made._np_random = None
            return made
        is_unused = value._np_random is None and not hasattr(value, "spaces")
        return value if is_unused else self._object(value)

    def _function(self, value: FunctionType) -> Any:
        """A wrapper's function may read an environment, by a closure or by a global's name."""
        code, scope = value.__code__, value.__globals__
        self.contents.append(code)
        named = {
            name: scope[name] for name in code.co_names if _is_environment(type(scope.get(name)))
        }
        if not (named or value.__closure__ or value.__defaults__ or value.__kwdefaults__):
            return value
        scope = scope | self._copy(named) if named else scope
        made = FunctionType(code, scope, value.__name__, None, self._copy(value.__closure__))
        made.__defaults__, made.__kwdefaults__ = self._copy(
            (value.__defaults__, value.__kwdefaults__)
        )
        vars(made).update(vars(value))
        return made

    def _cell(self, value: CellType) -> Any:
        made = self._note(value, CellType())
        with suppress(ValueError):  # It is empty.
            made.cell_contents = self._copy(value.cell_contents)
        return made

    def _generator(self, value: Any, dice: _Dice) -> Any:
        if self._seed is None:
            rng = copy.deepcopy(value)
        else:
            rng = dice.seeded(self._seed + (len(self.generators) << 32))
        self.generators.append((dice, rng, dice.state(rng)))
        return self._note(value, rng)

    def _object(self, value: Any, left_out: str = "") -> Any:
        made = self._note(value, object.__new__(type(value)))
        attributes, original = vars(made), vars(value)
        attributes.update(original)
        if type(value).__module__.startswith("gymnasium.envs.toy_text."):
            left_out = "P"  # Their transitions, which never change: thousands in Taxi.
        self._fill(attributes, (original | {left_out: None} if left_out else original).items())
        if attributes.get("render_mode") == "human":
            attributes["render_mode"] = None
        return made

    def _rebuild(self, value: Any) -> Any:
        """By pickle's protocol."""
        if isinstance(recipe := value.__reduce_ex__(4), str):
            return self._share(value)
        make, arguments, *rest = recipe
        state, items, pairs = (*rest, None, None, None)[:3]
        made = self._note(value, make(*self._copy(arguments)))
        state, items, pairs = self._copy([state, list(items or ()), list(pairs or ())])
        if state is not None and hasattr(type(made), "__setstate__"):
            made.__setstate__(state)
        elif state is not None:
            for attributes in state if isinstance(state, tuple) else [state]:  # and slots
                for name, attribute in (attributes or {}).items():
                    object.__setattr__(made, name, attribute)
        for item in items:
            made.append(item)
        for key, item in pairs:
            made[key] = item
        return made


@_by_type
def _method_for(kind: type) -> Callable[[Copy, Any], Any]:
    plain: dict[type, Callable[[Copy, Any], Any]] = {
        dict: Copy._dict,
        list: Copy._list,
        tuple: Copy._tuple,
        np.ndarray: Copy._array,
        FunctionType: Copy._function,
        CellType: Copy._cell,
    }
    generators = {
        np.random.Generator: _NUMPY,
        np.random.RandomState: _LEGACY,
        random.Random: _PYTHON,
    }
    library = kind.__module__.partition(".")[0]
    dice = next((dice for base, dice in generators.items() if issubclass(kind, base)), None)
    if dice := _TORCH if (library, kind.__name__) == ("torch", "Generator") else dice:
        return functools.partial(Copy._generator, dice=dice)
    if (
        kind in _ATOMS
        or issubclass(kind, _CONSTANTS)
        or (library == "pygame" and kind.__name__ in _FOR_DRAWING)
    ):
        return Copy._share
    if issubclass(kind, HumanRendering | RecordVideo | RenderCollection):
        return lambda made, wrapper: made._copy(wrapper.env)
    if issubclass(kind, gymnasium.Space):
        return Copy._space
    if _is_environment(kind) or issubclass(kind, EzPickle):
        return Copy._object
    return plain.get(kind, Copy._rebuild)


@_by_type
def _is_environment(kind: type) -> bool:
    return any(base.__name__ in ("Env", "AECEnv") for base in kind.__mro__)


class Blank:
    """An environment that nothing resets or steps, from which every episode's is copied."""

    def __init__(self, env: Any) -> None:
        self._env = own_copy(env, new_spaces=True)  # The user may go on sampling theirs.

    def copy(self, seed: int) -> Copy:
        return Copy(self._env, seed)

    def __getstate__(self) -> bytes:
        _WholePickler(file := io.BytesIO()).dump(self._env)
        return file.getvalue()

    def __setstate__(self, content: bytes) -> None:
        self._env = pickle.loads(content)


def own_copy(env: Any, new_spaces: bool = False) -> Any:
    """A copy of the user's environment, with generators of its own."""
    getattr(env.unwrapped, "np_random", None)  # Gymnasium makes its generator on first use.
    return Copy(env, 0, new_spaces=new_spaces).env


class _WholePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """For other processes. `EzPickle` would drop whatever was set after the constructor."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, EzPickle):
            return _blank, (type(value),), vars(value), None, None, _set_attributes
        return super().reducer_override(value)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _set_attributes(value: object, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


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
