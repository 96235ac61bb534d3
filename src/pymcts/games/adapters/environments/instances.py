"""pymcts's own instances of an environment: each call to one is seeded, and may go to a copy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymcts.games.adapters.environments.copies import Copy, contents_of
from pymcts.games.adapters.environments.layers import layers, takes_snapshots
from pymcts.games.generators import seeded_globals

_NO_CONTEXT = nullcontext(lambda: False)


class Outcome(NamedTuple):
    """Of a call: the instance after it, what it returned, and whether it drew a random number."""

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
    """While it is being stepped through an episode: the game's state that it has reached."""

    def branch(
        self,
        call: Callable[[Any], Any],
        seed: int,
        *,
        same_generators: bool = False,
        watch: bool = False,
    ) -> Outcome:
        """Makes the call on a new copy, whose generators start from `seed`.

        Draws from the global generators are always noticed, and from the copy's own if `watch`.
        """
        with self._restored() if self.snapshots else _NO_CONTEXT:
            made = Copy(self.env, None if same_generators else seed)
            child = Instance(made.result, self.snapshots, self.uses_globals)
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
            self.snapshots = snapshots_of(self.env)
        return result

    @contextmanager
    def _restored(self) -> Iterator[None]:
        """The simulator may be the user's own, so it is put back as it was found."""
        found = snapshots_of(self.env)
        try:
            _restore(self.env, self.snapshots or [])
            yield
        finally:
            _restore(self.env, found)


def _simulators(env: Any) -> list[Any]:
    return [layer for layer in layers(env) if takes_snapshots(type(layer))]


def snapshots_of(env: Any) -> list[Any]:
    return [layer.snapshot() for layer in _simulators(env)]


def _restore(env: Any, snapshots: list[Any]) -> None:
    for layer, snapshot in zip(_simulators(env), snapshots, strict=True):
        layer.restore(snapshot)
