"""Gymnasium's observations as a net's input."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pymcts.errors import GameError
from pymcts.games.answers import MAX_OBSERVATION

MASK = "action_mask"
NO_BOUND = 1e6  # Environments write "unbounded" as the largest float, or as any huge number.

Floats = NDArray[np.float32]


class _Part(NamedTuple):
    path: tuple[Any, ...]
    """The keys that lead to it in a Dict or Tuple."""
    space: Any
    shape: tuple[int, ...]


class Observations:
    """Reads an observation as a flat array, which `layout` then arranges for a net."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._parts = list(_parts(space, ()))
        self.size = sum(math.prod(part.shape) for part in self._parts)
        if not 0 < self.size <= MAX_OBSERVATION:
            raise GameError(
                f"its observations hold {self.size:,} numbers, and the limit is 1 to "
                f"{MAX_OBSERVATION:,}"
            )
        self._readers = [(part.path, _reader(part)) for part in self._parts]
        self._text = f"{space!r:.80}"
        self.stacks = [part.space for part in self._parts if len(part.shape) == 3]
        """The parts that have three axes, one of which holds the channels."""

    def read(self, given: Any) -> Floats:
        """Always makes a new array, since an environment may write to its own again."""
        try:
            parts = [
                read(functools.reduce(operator.getitem, path, given))
                for path, read in self._readers
            ]
        except (TypeError, ValueError, LookupError) as error:
            raise GameError(
                f"the observation {given!r:.80} does not fit its space, {self._text}"
            ) from error
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def layout(self, channels_last: Sequence[bool]) -> NDArray[np.intp]:
        """For each number of the net's input, its place in what `read` gives.

        A single part keeps its shape. `channels_last` says, for each of `stacks`, whether to move
        its last axis to the front.
        """
        turns, start, parts = iter(channels_last), 0, []
        for part in self._parts:
            places = np.arange(start, start := start + math.prod(part.shape)).reshape(part.shape)
            parts.append(places.transpose(2, 0, 1) if places.ndim == 3 and next(turns) else places)
        return parts[0].copy() if len(parts) == 1 else np.concatenate(parts, axis=None)


def is_picture(space: Any) -> bool:
    """Whether it holds bytes by row, column and colour, as the frames that Gymnasium renders."""
    *sides, colours = space.shape
    is_bytes = space.dtype == np.uint8 and (space.low.max(), space.high.min()) == (0, 255)
    return bool(is_bytes and colours <= 4 and colours < min(sides))


def _parts(space: spaces.Space[Any], path: tuple[Any, ...]) -> Iterator[_Part]:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        yield _Part(path, space, space.shape or (1,))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield _Part(path, space, (sum(choices_of(space)[0].tolist()),))
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        named = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in named:
            if key != MASK:
                yield from _parts(part, (*path, key))
    else:
        raise GameError(
            f"observations of the space {space!r:.80} are no numbers of a fixed shape; wrap the "
            "environment so that it gives a Box, a Discrete, or a Tuple or Dict of those"
        )


def choices_of(space: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The number of values of each choice, and the first of them."""
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(sizes).astype(np.int64), np.ravel(space.start).astype(np.int64)


def _reader(part: _Part) -> Callable[[Any], Floats]:
    space = part.space
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = (each.tolist() for each in choices_of(space))
        return functools.partial(_one_hot, list(map(range, starts, np.add(starts, sizes))))
    divisor = np.ones(1, np.float32)
    if isinstance(space, spaces.Box):  # Each number that has bounds is scaled to at most 1.
        size = np.maximum(np.abs(space.low, dtype=float), np.abs(space.high, dtype=float))
        divisor = np.where((size > 0) & (size < NO_BOUND), size, 1).astype(np.float32).ravel()
    return functools.partial(_scaled, tuple(side for side in part.shape if side != 1), divisor)


def _scaled(sides: tuple[int, ...], divisor: Floats, given: Any) -> Floats:
    """An array of another shape would be scrambled, unless one of the two shapes is flat."""
    numbers = np.asarray(given, np.float32).squeeze()
    is_flat = numbers.ndim < 2 or len(sides) < 2
    if given is None or not (
        numbers.shape == sides or (is_flat and numbers.size == math.prod(sides))
    ):
        raise ValueError("it has another shape")
    return numbers.ravel() / divisor


def _one_hot(choices: list[range], given: Any) -> Floats:
    numbers, start = np.zeros(sum(map(len, choices)), np.float32), 0
    chosen = [given] if type(given) is int else np.ravel(given).tolist()
    for values, value in zip(choices, chosen, strict=True):
        numbers[start + values.index(value)] = 1
        start += len(values)
    return numbers
