"""Gymnasium's spaces as a net's input, and as numbered actions."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pymcts.errors import GameError

MASK = "action_mask"
_NO_BOUND = 1e6  # Environments write "unbounded" as the largest float, or as any huge number.

Floats = NDArray[np.float32]


class Encoder(NamedTuple):
    shape: tuple[int, ...]
    encode: Callable[[Any], Floats]
    """Always makes a new array, since an environment may write to its own again."""


def encoder_of(space: spaces.Space[Any], channels_last: bool) -> Encoder:
    """A picture becomes [planes, height, width], and anything composite one flat vector.

    Without `channels_last`, a picture whose first axis is its shortest is taken as it is.
    """
    if isinstance(space, spaces.Box):
        return _box(space, channels_last)
    if isinstance(space, spaces.MultiBinary):
        return _box(spaces.Box(0, 1, space.shape), channels_last)
    if isinstance(space, spaces.Discrete):
        return _one_hot(int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        sizes = zip(space.nvec.flat, space.start.flat, strict=True)
        shape, encode = _joined({n: _one_hot(*map(int, pair)) for n, pair in enumerate(sizes)})
        return Encoder(shape, lambda given: encode(np.ravel(given)))
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        seen = {key: part for key, part in parts if key != MASK}
        return _joined({key: encoder_of(part, channels_last) for key, part in seen.items()})
    raise GameError(
        f"observations of the space {space!r:.80} are no numbers of a fixed shape; wrap the "
        "environment so that it gives a Box, a Discrete, or a Tuple or Dict of those"
    )


def _box(space: spaces.Box, channels_last: bool) -> Encoder:
    """Each number that has bounds is scaled to at most 1."""
    size = np.maximum(np.abs(space.low, dtype=float), np.abs(space.high, dtype=float))
    divisor = np.where((size > 0) & (size < _NO_BOUND), size, 1).astype(np.float32)
    shape = space.shape or (1,)
    axes = tuple(range(len(shape)))
    if len(shape) == 3 and (channels_last or shape[0] >= min(shape[1:])):
        axes = 2, 0, 1

    def encode(given: Any) -> Floats:
        return (np.asarray(given, np.float32).reshape(shape) / divisor).transpose(axes)

    return Encoder(tuple(shape[axis] for axis in axes), encode)


def _one_hot(count: int, start: int) -> Encoder:
    def encode(given: Any) -> Floats:
        if not start <= given < start + count:
            raise ValueError("it is out of range")
        numbers = np.zeros(count, np.float32)
        numbers[int(given) - start] = 1
        return numbers

    return Encoder((count,), encode)


def _joined(parts: Mapping[Any, Encoder]) -> Encoder:
    if len(parts) == 1:
        ((key, only),) = parts.items()
        return Encoder(only.shape, lambda given: only.encode(given[key]))

    def encode(given: Any) -> Floats:
        return np.concatenate([part.encode(given[key]).ravel() for key, part in parts.items()])

    return Encoder((sum(math.prod(part.shape) for part in parts.values()),), encode)


class Actions:
    """Numbers the actions of a space from 0. Several choices at once count as one action."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self._space = space
        if isinstance(space, spaces.Discrete):
            self.count = int(space.n)
        elif isinstance(space, spaces.MultiDiscrete):
            self.count = math.prod(map(int, space.nvec.flat))
        else:
            kind = "continuous" if isinstance(space, spaces.Box) else "not Discrete"
            raise GameError(
                f"its actions are {kind} ({space!r:.80}), and a search needs a list of them; "
                "wrap it to offer a few, as gymnasium.wrappers.DiscretizeAction does"
            )

    def for_environment(self, action: int) -> Any:
        space: Any = self._space
        if isinstance(space, spaces.Discrete):
            return int(space.start) + action
        choices = np.unravel_index(action, space.nvec.ravel())
        return (np.reshape(choices, space.shape) + space.start).astype(space.dtype)

    def open_by(self, mask: Any) -> tuple[int, ...] | range:
        if mask is None:
            return range(self.count)
        if isinstance(self._space, spaces.MultiDiscrete):  # It has a mask for each choice.
            sizes, joined = self._space.nvec.ravel(), np.hstack(mask)
            if len(joined) == sizes.sum():
                mask = functools.reduce(np.multiply.outer, np.split(joined, sizes.cumsum()[:-1]))
                mask = mask.ravel()
        if np.shape(mask) != (self.count,):
            raise GameError(f"the action mask has the shape {np.shape(mask)}, not ({self.count},)")
        return tuple(np.flatnonzero(mask).tolist())
