"""pymcts's own instances of an environment: how they are made, called and pickled."""

import copy
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import cloudpickle
from gymnasium.utils import EzPickle

from pymcts._support.dice import new_generator
from pymcts.games.adapters.environments.copies import (
    LOCKS,
    Copy,
    contents_of,
    is_foreign_array,
    says_how_to_copy,
)
from pymcts.games.adapters.environments.layers import board_size_of, layers, takes_snapshots
from pymcts.games.adapters.environments.references import leads_to
from pymcts.games.generators import seeded_globals

_NO_CONTEXT = nullcontext(lambda: False)


class Outcome(NamedTuple):
    instance: "Instance"
    answer: Any
    has_drawn: bool = False


@dataclass(eq=False, slots=True)
class Instance:
    """An environment. Copies of a simulator share its native state, and each has a snapshot."""

    env: Any
    snapshots: list[Any] | None = None
    """One for each layer that takes them."""
    uses_globals: bool = True
    """Whether it may draw from `random` or `np.random`, which are then seeded for each call."""
    state: object = None
    """The game's state that it is in, while it is stepped through an episode."""

    @classmethod
    def copy_of(cls, env: Any, class_data: bool = True) -> Self:
        """Of the user's object, which it leaves as it is."""
        users_layers = set(map(id, layers(env)))
        made = Copy(env, 0, users_layers=users_layers, class_data=class_data).env
        if getattr(made.unwrapped, "_np_random", 0) is None:  # It is made on first use.
            made.unwrapped.np_random = new_generator(0)
        return cls(made, _snapshots(made) or None)

    def branch(
        self, call: Callable[[Any], Any], seed: int, *, same_dice: bool = False, watch: bool = False
    ) -> Outcome:
        """Calls a copy, whose generators start from `seed`. Their draws are noticed if `watch`."""
        with self._restored() if self.snapshots else _NO_CONTEXT:
            made = Copy(self.env, None if same_dice else seed)
            child = Instance(made.env, self.snapshots, self.uses_globals)
            answer, has_drawn = child._call(call, seed)
            return Outcome(child, answer, has_drawn or (watch and made.has_drawn()))

    def copy(self, seed: int) -> "Instance":
        return self.branch(lambda _: None, seed).instance

    def advance(self, call: Callable[[Any], Any], seed: int) -> Outcome:
        """Calls the instance itself. Only draws from the global generators are noticed."""
        with self._restored() if self.snapshots else _NO_CONTEXT:
            return Outcome(self, *self._call(call, seed))

    def contents(self) -> list[Any]:
        """Equal only for instances in the same state."""
        contents = contents_of(self.env)
        try:
            return contents + contents_of(self.snapshots) if self.snapshots else contents
        except Exception:  # The snapshots are opaque, so they are equal to no others.
            return [object()]

    def _call(self, call: Callable[[Any], Any], seed: int) -> tuple[Any, bool]:
        with seeded_globals(seed) if self.uses_globals else _NO_CONTEXT as has_drawn:
            result = call(self.env), has_drawn()
        if self.snapshots:
            self.snapshots = _snapshots(self.env)
        return result

    @contextmanager
    def _restored(self) -> Iterator[None]:
        """The simulator may be the user's own, so it is put back as it was found."""
        found = _snapshots(self.env)
        try:
            _restore(self.env, self.snapshots or [])
            yield
        finally:
            _restore(self.env, found)


def _simulators(env: Any) -> list[Any]:
    return [layer for layer in layers(env) if takes_snapshots(type(layer))]


def _snapshots(env: Any) -> list[Any]:
    return [layer.snapshot() for layer in _simulators(env)]


def _restore(env: Any, snapshots: list[Any]) -> None:
    for layer, snapshot in zip(_simulators(env), snapshots, strict=True):
        layer.restore(snapshot)


def require_apart(made: Any, env: Any) -> None:
    if leads_to(made, set(map(id, layers(env)))):
        raise TypeError(
            "a copy would still reach your own object, as through a global name in a method; "
            "let a wrapper use self.env"
        )


def rebuilt(env: Any, seed: int) -> Any:
    """Another instance of one that cannot be copied, but whose class can make one to reset.

    `EzPickle` calls the constructor again, so the attributes that were set later are added.
    """
    inner = layers(env)[-1]
    if not says_how_to_copy(type(inner)):
        raise TypeError("its class cannot make another instance")
    stand_ins = [(inner, fresh := copy.deepcopy(inner))]
    options: Any = {"stand_ins": stand_ins, "users_layers": set(map(id, layers(env)))}
    attributes, made = Copy((_copyable_attributes(inner), env), seed, **options).env
    vars(fresh).update(attributes)
    if attributes.get("render_mode") == "human":
        fresh.render_mode = None
    require_apart(made, env)
    return made


def _copyable_attributes(layer: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in vars(layer).items():
        with suppress(Exception):  # Each type has its own way to refuse.
            Copy(value, 0, stand_ins=[(layer, layer)])
            found |= {} if is_foreign_array(value) else {name: value}
    return found


@dataclass
class Original:
    """The environment as it was given. Nothing resets or steps it."""

    instance: Instance
    make: Callable[[], Any] | None = None
    """Another process calls it first, since a constructor may set up more than its own object."""
    class_data: bool = True
    """Whether each copy has its own of the lists and the like that the user's classes hold."""

    @classmethod
    def of(cls, env: Any, make: Callable[[], Any] | None, class_data: bool = True) -> Self:
        return cls(Instance.copy_of(env, class_data), make, class_data)

    def __reduce__(self) -> tuple[Any, ...]:
        instance = self.instance
        if instance.snapshots and self.make is None:
            raise TypeError("there is only one instance of the simulator")
        _WholePickler(file := io.BytesIO()).dump(None if instance.snapshots else instance.env)
        return _received, (self.make, file.getvalue(), instance.uses_globals)

    def copy_of(self, env: Any) -> Instance:
        """Of the user's object as it is now."""
        instance = Instance.copy_of(env, self.class_data)
        return replace(instance, uses_globals=self.instance.uses_globals)

    def copy(self, seed: int) -> Instance:
        return self.instance.copy(seed)

    def rebuilt(self, seed: int) -> Instance:
        return Instance(rebuilt(self.instance.env, seed))


def _received(make: Callable[[], Any] | None, content: bytes, uses_globals: bool) -> Original:
    with board_size_of():
        made, env = make and make(), pickle.loads(content)
    instance = Instance.copy_of(made) if env is None else Instance(env)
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
