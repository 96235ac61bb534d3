"""Copies of an environment that have all of its state, but new random generators.

`copy.deepcopy` will not do. It gives a new environment for any class that inherits `EzPickle`, and
for the others it copies the random generators, and with them the future. pickle can be taught
better, but then takes several times as long as the step that the copy is for.
"""

import copy
import copyreg
import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from pymcts.games.adapters.environments.layers import (
    LIBRARIES,
    is_environment,
    is_recorder,
    library_of,
    takes_snapshots,
)
from pymcts.games.generators import GeneratorKind, generator_kind, seeded_state

LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
STOCK = "builtins", "collections", "numpy", "chess", *LIBRARIES
"""The libraries that Gymnasium's and PettingZoo's own environments are made of."""

# An atom is a value that never changes and holds no other, so copies share it.
_ATOMS = frozenset(
    {str, int, float, bool, type(None), bytes, range, np.int64, np.float32, np.float64, np.bool_}
)
_CONSTANTS = type, ModuleType, Enum, EnvSpec, np.dtype, np.number
# A copy of these would wait for a thread that it does not have, or point back at the original.
_OPAQUE = threading.Condition, threading.Thread, weakref.ref, *weakref.ProxyTypes
_TOY_TABLES = "P", "initial_state_distrib", "locs", "locs_colors"
_SMALL_ARRAY = 1 << 16  # bytes
_REBOUND = "_pymcts_globals"  # on a function: the names of the globals that are copied with it


class Copy:
    """Copies `original` into `result`, and raises as pickle would if a part cannot be copied.

    The copy's generators start from `seed`, or with None from where the original's are.
    `stand_ins` pairs objects with what takes their place in the copy.
    """

    _shares_tables = True
    """Whether the constant tables of Gymnasium's own classes are shared and not copied."""

    def __init__(
        self,
        original: Any,
        seed: int | None,
        *,
        stand_ins: Iterable[tuple[Any, Any]] = (),
        describes: bool = False,
    ) -> None:
        self.contents: list[Any] = []
        """If the copy `describes`, the type and the values of each part. See `contents_of`."""
        self.generators: list[tuple[GeneratorKind, Any, Callable[[], object]]] = []
        """Each with a function that gives the state that it started in."""
        self._seed, self._describes = seed, describes
        # By an object's id: its copy, its number, and the object, so that its id is not reused.
        self._made: dict[int, tuple[Any, int, Any]] = {}
        self._unused_spaces: list[Any] = []
        self._in_simulator = False
        for value, stand_in in stand_ins:
            self._note(value, stand_in)
        self.result = self._copy(original)

    def has_drawn(self) -> bool:
        """Whether the copy has used one of its generators, or sampled a space."""
        return any(kind.state(rng) != first() for kind, rng, first in self.generators) or any(
            space._np_random is not None for space in self._unused_spaces
        )

    def _copy(self, value: Any) -> Any:
        if (known := self._made.get(id(value))) is not None:
            self.contents.append((known[1],))
            return known[0]
        kind: type = type(value)
        self.contents.append(kind)
        return _method_for(kind)(self, value)

    def _copy_or_share(self, value: Any) -> Any:
        """A simulator's snapshots cover what cannot be copied, so such an attribute is shared."""
        sizes = len(self._made), len(self.contents), len(self.generators)
        if not is_foreign_array(value):
            with suppress(Exception):  # Each type has its own way to refuse.
                return self._copy(value)
        while len(self._made) > sizes[0]:
            self._made.popitem()
        del self.contents[sizes[1] :], self.generators[sizes[2] :]
        return value

    def _note(self, value: Any, made: Any) -> Any:
        self._made[id(value)] = made, len(self._made), value
        return made

    def _fill(self, made: Any, items: Any, copied: Callable[[Any], Any] | None = None) -> Any:
        """Puts a copy of each item into `made`, a shallow copy that already has the atoms."""
        copied = copied or self._copy
        if self._describes:
            items = list(items)
            self.contents.append([pair if type(pair[1]) in _ATOMS else pair[0] for pair in items])
        for place, item in items:
            if type(item) not in _ATOMS:
                made[place] = copied(item)
        return made

    def _dict(self, value: dict[Any, Any]) -> Any:
        if _ATOMS.issuperset(map(type, value)):
            made = self._note(value, value.copy())
            is_flat = not self._describes and _ATOMS.issuperset(map(type, value.values()))
            return made if is_flat else self._fill(made, value.items())
        made = self._note(value, {})
        made.update(zip(self._copy(list(value)), self._copy(list(value.values())), strict=True))
        return made

    def _set(self, value: set[Any]) -> Any:
        """Objects are sorted first, so that the contents do not depend on their addresses."""
        if _ATOMS.issuperset(map(type, value)):
            self.contents.append(frozenset(value))
            return self._note(value, value.copy())
        made = self._note(value, set())
        made.update(self._copy(sorted(value, key=_atoms_text)))
        return made

    def _list(self, value: list[Any]) -> Any:
        return self._fill(self._note(value, value.copy()), enumerate(value))

    def _tuple(self, value: tuple[Any, ...]) -> Any:
        if _ATOMS.issuperset(map(type, value)):
            return self._share(value)
        return tuple(self._fill(list(value), enumerate(value)))

    def _array(self, value: Any) -> Any:
        if value.dtype.hasobject:
            return self._rebuild(value)
        if (base := value.base) is None or not (value.size and self._keeps_views_of(base)):
            if self._describes:
                self.contents += value.shape, value.tobytes()
            return self._note(value, value.copy("K"))
        # The copy of a view must be a view too, since the environment may write through it.
        is_whole = value.nbytes == base.nbytes and value.flags.c_contiguous
        offset = 0 if is_whole else value.ctypes.data - base.ctypes.data
        place = value.shape, value.dtype, offset, value.strides
        self.contents.append(place)
        return self._note(value, np.ndarray(*place[:2], self._copy(base).ravel("K"), *place[2:]))

    def _keeps_views_of(self, base: Any) -> bool:
        """A view of a large array that the environment does not hold is copied without that."""
        is_plain = type(base) is np.ndarray and base.flags.forc and not base.dtype.hasobject
        return is_plain and (base.nbytes <= _SMALL_ARRAY or id(base) in self._made)

    def _share(self, value: Any) -> Any:
        self.contents.append(value)
        return value

    def _space(self, value: Any) -> Any:
        """Copies share a space until it has been sampled, which gives it a generator."""
        if value._np_random is not None or hasattr(value, "spaces"):
            return self._object(value)
        self._unused_spaces.append(value)
        return value

    def _function(self, value: FunctionType) -> Any:
        """A wrapper's function may read the environment, through its closure or its globals."""
        code, scope, names = value.__code__, value.__globals__, self._globals_to_copy(value)
        self.contents.append(code)
        if not (names or value.__closure__ or value.__defaults__ or value.__kwdefaults__):
            return value
        scope = dict(scope) if names else scope
        made = FunctionType(code, scope, value.__name__, None, self._copy(value.__closure__))
        vars(self._note(value, made)).update(vars(value), **{_REBOUND: names})
        self._fill(scope if names else {}, [(name, scope[name]) for name in names])
        made.__defaults__, made.__kwdefaults__ = self._copy(
            (value.__defaults__, value.__kwdefaults__)
        )
        return made

    def _globals_to_copy(self, function: FunctionType) -> list[str]:
        names: list[str] = vars(function).get(_REBOUND, [])
        return names

    def _method(self, value: MethodType) -> Any:
        """pickle would look the method up by name, and might find an attribute that wraps it."""
        function, owner = value.__func__, value.__self__
        is_of_class = getattr(type(owner), getattr(function, "__name__", ""), None) is function
        return MethodType(
            self._share(function) if is_of_class else self._copy(function), self._copy(owner)
        )

    def _cell(self, value: CellType) -> Any:
        made = self._note(value, CellType())
        with suppress(ValueError):  # It is empty.
            made.cell_contents = self._copy(value.cell_contents)
        return made

    def _generator(self, value: Any, kind: GeneratorKind) -> Any:
        if self._describes:
            return self._note(value, value)
        if self._seed is None:
            rng, first = copy.deepcopy(value), functools.partial(kind.state, value)
        else:
            seed = self._seed + (len(self.generators) << 32)
            rng, first = kind.seeded(seed), functools.partial(seeded_state, kind, seed)
        self.generators.append((kind, rng, first))
        return self._note(value, rng)

    def _object(self, value: Any) -> Any:
        """An environment or a space. Its attributes are copied, whatever it tells pickle."""
        kind, slots, tables = _plan_for(value.__class__)
        made = self._note(value, object.__new__(kind))
        attributes, original = vars(made), self._attributes_to_copy(value)
        attributes.update(original)
        if tables and self._shares_tables:
            original = original | dict.fromkeys(tables)  # so that `_fill` passes over them
        self._fill(
            attributes, original.items(), self._copy_or_share if self._in_simulator else None
        )
        for name in slots:
            if hasattr(value, name):
                setattr(made, name, self._copy(getattr(value, name)))
        if attributes.get("render_mode") == "human":
            attributes["render_mode"] = None
        return made

    def _attributes_to_copy(self, value: object) -> dict[str, Any]:
        return vars(value)

    def _plain(self, value: Any) -> Any:
        """A quicker way to the result of `_rebuild`, for an object that has only attributes."""
        made = self._note(value, object.__new__(type(value)))
        vars(made).update(vars(value))
        self._fill(vars(made), vars(value).items())
        return made

    def _simulator(self, value: Any) -> Any:
        was_in_one, self._in_simulator = self._in_simulator, True
        made = self._object(value)
        self._in_simulator = was_in_one
        return made

    def _deepcopy(self, value: Any) -> Any:
        """Its state cannot be described, so the contents get a value that equals no other."""
        self.contents.append(object())
        return self._note(value, copy.deepcopy(value))

    def _refuse(self, value: Any) -> Any:
        raise TypeError(f"it holds a {type(value).__name__}")

    def _rebuild(self, value: Any) -> Any:
        """By pickle's protocol, or else by the object's own `__deepcopy__`."""
        try:
            recipe = value.__reduce_ex__(4)
        except TypeError:
            if not hasattr(type(value), "__deepcopy__"):
                raise
            return self._deepcopy(value)
        if isinstance(recipe, str):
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


@functools.lru_cache(maxsize=1024)
def _method_for(kind: type) -> Callable[[Copy, Any], Any]:
    plain: dict[type, Callable[[Copy, Any], Any]] = {
        dict: Copy._dict,
        list: Copy._list,
        tuple: Copy._tuple,
        set: Copy._set,
        np.ndarray: Copy._array,
        FunctionType: Copy._function,
        MethodType: Copy._method,
        CellType: Copy._cell,
    }
    if generator := generator_kind(kind):
        return functools.partial(Copy._generator, kind=generator)
    if kind in _ATOMS or issubclass(kind, _CONSTANTS):
        return Copy._share
    if is_drawing_tool(kind):  # It is no part of the state, so copies share it.
        return lambda _, tool: tool
    if kind in LOCKS:
        return lambda made, lock: made._note(lock, LOCKS[kind]())
    if issubclass(kind, gymnasium.Space):
        return Copy._space
    if is_environment(kind) and is_recorder(kind):
        return lambda made, wrapper: made._copy(wrapper.env)
    if is_environment(kind) or issubclass(kind, EzPickle):
        return Copy._simulator if takes_snapshots(kind) else Copy._object
    # A plain copy would share the original's resource, and its `__del__` would then free that.
    if issubclass(kind, _OPAQUE) or (hasattr(kind, "__del__") and not says_how_to_copy(kind)):
        return Copy._refuse
    if hasattr(kind, "__del__") and hasattr(kind, "__deepcopy__"):
        return Copy._deepcopy
    return plain.get(kind, Copy._plain if _has_only_attributes(kind) else Copy._rebuild)


def _has_only_attributes(kind: type) -> bool:
    members = {name for base in kind.__mro__[:-1] for name in vars(base)}
    is_special = says_how_to_copy(kind) or members & {"__new__", "__slots__", "__setstate__"}
    is_native = kind.__basicsize__ != Copy.__basicsize__  # It has fields of its own.
    return "__dict__" in members and not (is_special or is_native)


def contents_of(value: Any, left_out: Iterable[Any] = ()) -> list[Any]:
    """A description that is equal only for values in the same state. It ignores generators."""
    return Copy(value, 0, stand_ins=[(each, each) for each in left_out], describes=True).contents


def is_stock(env: Any) -> bool:
    """Whether it is made only of the libraries' own classes, which use no global generator."""
    kinds = {each for each in contents_of(env) if isinstance(each, type)}
    return FunctionType not in kinds and set(map(library_of, kinds)).issubset(STOCK)


def is_drawing_tool(kind: type) -> bool:
    return library_of(kind) == "pygame" and kind.__name__ in ("Surface", "Clock", "Font")


def says_how_to_copy(kind: type) -> bool:
    hooks = "__deepcopy__", "__getstate__", "__reduce__", "__reduce_ex__"
    return any(getattr(kind, name, None) is not getattr(object, name, None) for name in hooks)


def is_foreign_array(value: object) -> bool:
    """Whether it is a view of memory that a native library owns."""
    if not isinstance(value, np.ndarray):
        return False
    return is_foreign_array(value.base) or not isinstance(value.base, np.ndarray | bytes | None)


@functools.lru_cache(maxsize=1024)
def _plan_for(kind: type) -> tuple[type, list[str], tuple[str, ...]]:
    """The class of an environment's copies, its slots, and the tables that never change."""
    slots = copyreg._slotnames(kind)  # type: ignore[attr-defined]
    is_toy = kind.__module__.startswith("gymnasium.envs.toy_text.")
    is_wrapper = kind.__module__.startswith("gymnasium.wrappers.")
    # A copy must not close what it shares with its original, such as a window.
    if getattr(kind, "__del__", _do_nothing) is not _do_nothing:
        kind = type(kind.__name__, (kind,), {"__del__": _do_nothing, "__module__": kind.__module__})
    return kind, slots, _TOY_TABLES if is_toy else ("_saved_kwargs",) if is_wrapper else ()


def _do_nothing(_self: object) -> None:
    pass


def _atoms_text(value: object) -> str:
    """A key to sort by, from the numbers and strings that `value` holds."""
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    nested = (_atoms_text(each) if isinstance(each, tuple) else each for each in parts)
    return repr([each for each in (*nested, value) if type(each) in _ATOMS])
