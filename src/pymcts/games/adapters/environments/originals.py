"""The first copy of the user's environment, from which all others are made, here or in a worker."""

import copy
import io
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, Self

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from pymcts._support.dice import new_generator
from pymcts.games.adapters.environments.copies import (
    LOCKS,
    STOCK,
    Copy,
    is_drawing_tool,
    is_foreign_array,
    says_how_to_copy,
)
from pymcts.games.adapters.environments.instances import Instance, snapshots_of
from pymcts.games.adapters.environments.layers import (
    go_board_size,
    layers,
    library_of,
    users_attributes,
)
from pymcts.games.adapters.environments.references import leads_to, named_globals

_MUTABLE = list, dict, set, deque, np.ndarray, np.random.Generator, random.Random


@dataclass
class Original:
    """A copy of the environment as it was given. Nothing resets or steps it."""

    instance: Instance
    make: Callable[[], Any] | None = None
    """Another process calls it first, since a constructor may set up more than its own object."""
    class_data: bool = True
    """Whether the lists, arrays and the like on the user's classes are copied too."""

    @classmethod
    def of(cls, env: Any, make: Callable[[], Any] | None, class_data: bool = True) -> Self:
        instance = first_copy(env, class_data)
        _require_apart(instance.env, env)
        return cls(instance, make, class_data)

    def __reduce__(self) -> tuple[Any, ...]:
        instance = self.instance
        if instance.snapshots and self.make is None:
            raise TypeError("there is only one instance of the simulator")
        _WholePickler(file := io.BytesIO()).dump(None if instance.snapshots else instance.env)
        return _received, (self.make, file.getvalue(), instance.uses_globals)

    def copy_of(self, env: Any) -> Instance:
        """A copy of the user's object as it is now."""
        return replace(first_copy(env, self.class_data), uses_globals=self.instance.uses_globals)

    def copy(self, seed: int) -> Instance:
        return self.instance.copy(seed)

    def rebuilt(self, seed: int) -> Instance:
        return Instance(rebuilt(self.instance.env, seed))


def first_copy(env: Any, class_data: bool = True) -> Instance:
    made = _FirstCopy(env, 0, env, class_data).result
    if getattr(made.unwrapped, "_np_random", 0) is None:  # Gymnasium would make one with no seed.
        made.unwrapped.np_random = new_generator(0)
    return Instance(made, snapshots_of(made) or None)


class _FirstCopy(Copy):
    """Also copies what pymcts's copies may share with each other, but not with the user's `env`."""

    def __init__(
        self,
        original: Any,
        seed: int,
        env: Any,
        class_data: bool = False,
        stand_ins: Iterable[tuple[Any, Any]] = (),
    ) -> None:
        self._layers, self._class_data = set(map(id, layers(env))), class_data
        # Only code of the user's own could write to the libraries' constant tables.
        self._shares_tables = not any(map(users_attributes, layers(env)))
        super().__init__(original, seed, stand_ins=stand_ins)

    def _copy(self, value: Any) -> Any:
        if id(value) not in self._made:
            if isinstance(value, gymnasium.Space):  # The user may go on sampling theirs.
                return self._object(value)
            if is_drawing_tool(type(value)):
                with suppress(AttributeError, RuntimeError):  # It is no surface, or is closed.
                    return self._note(value, value.copy())
        return super()._copy(value)

    def _attributes_to_copy(self, value: object) -> dict[str, Any]:
        if isinstance(value, gymnasium.Space):
            return vars(value) | {"_np_random": None}
        if self._class_data and id(value) in self._layers:
            return _class_data(type(value)) | vars(value)
        return vars(value)

    def _globals_to_copy(self, function: FunctionType) -> list[str]:
        named = named_globals(function)
        return [name for name, value in named.items() if leads_to(value, self._layers)]


def _class_data(kind: type) -> dict[str, Any]:
    """The members of a user's class that an instance could change in place, as `self.name`."""
    own = [base for base in reversed(kind.__mro__) if library_of(base) not in STOCK]
    members = {name: member for base in own for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, _MUTABLE) and name != "metadata" and not name.startswith("__")
    }


def _require_apart(made: Any, env: Any) -> None:
    if leads_to(made, set(map(id, layers(env)))):
        raise TypeError(
            "a copy would still reach your own object, as through a global name in a method; "
            "let a wrapper use self.env"
        )


def rebuilt(env: Any, seed: int) -> Any:
    """A new instance of an environment that cannot be copied, made by its class's own hooks.

    It has to be reset. `EzPickle` only calls the constructor again, so later attributes are added.
    """
    inner = layers(env)[-1]
    if not says_how_to_copy(type(inner)):
        raise TypeError("its class cannot make another instance")
    stand_ins = [(inner, fresh := copy.deepcopy(inner))]
    both = _copyable_attributes(inner), env
    attributes, made = _FirstCopy(both, seed, env, stand_ins=stand_ins).result
    vars(fresh).update(attributes)
    if attributes.get("render_mode") == "human":
        fresh.render_mode = None
    _require_apart(made, env)
    return made


def _copyable_attributes(layer: Any) -> dict[str, Any]:
    found = {}
    for name, value in vars(layer).items():
        with suppress(Exception):  # Each type has its own way to refuse.
            Copy(value, 0, stand_ins=[(layer, layer)])
            if not is_foreign_array(value):
                found[name] = value
    return found


def _received(make: Callable[[], Any] | None, content: bytes, uses_globals: bool) -> Original:
    with go_board_size():
        made, env = make and make(), pickle.loads(content)
    instance = first_copy(made) if env is None else Instance(env)
    return Original(replace(instance, uses_globals=uses_globals), make)


class _WholePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """`EzPickle` alone would drop whatever was set after the constructor."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in LOCKS:
            return _new_lock, (list(LOCKS).index(type(value)),)
        if isinstance(value, EzPickle):
            recipe = type(value), EzPickle.__getstate__(value)
            return _constructed, recipe, _copyable_attributes(value), None, None, _set_attributes
        return super().reducer_override(value)


def _new_lock(number: int) -> object:
    return list(LOCKS.values())[number]()


def _constructed(kind: type, arguments: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    with suppress(TypeError):  # A subclass may take other arguments than those recorded.
        EzPickle.__setstate__(made, arguments)
    return made


def _set_attributes(value: object, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)
