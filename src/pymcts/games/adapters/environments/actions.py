"""Gymnasium's actions as numbers from 0, and its masks as the legal ones among those."""

import copy
import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from pymcts.errors import GameError
from pymcts.games.adapters.environments.observations import NO_BOUND, choices_of
from pymcts.games.answers import MAX_ACTIONS
from pymcts.games.environment import ActionBins

# By the number of dimensions. The counts are odd, so that the middle of the range is an action.
_USUAL_BINS = {1: 7, 2: 5, 3: 3, 4: 3, 5: 3, 6: 3}


class Actions:
    """Several choices at once count as one action. A continuous choice is cut into `bins`."""

    def __init__(self, space: spaces.Space[Any], bins: int | None = None) -> None:
        self.space: Any = copy.deepcopy(space)
        self.bins: ActionBins | None = None
        if isinstance(space, spaces.Box):
            self.bins = _evenly_spaced(space, bins)
            self._sizes = [len(values) for values in self.bins]
        elif not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise GameError(
                f"its actions are {space!r:.80}; wrap it so that it takes a Discrete, a "
                "MultiDiscrete or a Box"
            )
        else:
            self._sizes = choices_of(space)[0].tolist()
        self.count = math.prod(self._sizes)
        if self.count > MAX_ACTIONS:
            raise GameError(f"it has {self.count:,} actions, and the limit is {MAX_ACTIONS:,}")

    def require_space(self, space: Any) -> None:
        """It is asked at every step, and a Box's own `==` takes longer than most steps."""
        ours = self.space
        if self.bins and isinstance(space, spaces.Box) and _bounds(space) == _bounds(ours):
            return
        if space != ours:
            raise GameError(
                f"its action space has changed from {ours} to {space}; keep one space, and give "
                "an action_mask"
            )

    def for_environment(self, action: int) -> Any:
        space = self.space
        if isinstance(space, spaces.Discrete):
            return int(space.start) + action
        choices = np.unravel_index(action, self._sizes)
        if self.bins is None:
            return (np.reshape(choices, space.shape) + space.start).astype(space.dtype)
        chosen = [values[choice] for values, choice in zip(self.bins, choices, strict=True)]
        return np.array(chosen, space.dtype).reshape(space.shape)

    def allowed_by(self, mask: Any) -> tuple[int, ...] | range:
        """As in `Space.sample`, a choice whose mask is all zeros takes its first value."""
        if mask is None:
            return range(self.count)
        if self.bins:
            raise GameError("it gives an action mask, which continuous actions cannot have")
        flat, sizes, joined = _flat_mask(mask), self._sizes, sum(self._sizes)
        if len(flat) not in (joined, self.count):
            raise GameError(f"the action mask has {len(flat)} numbers, not {joined}")
        if len(sizes) > 1 and len(flat) == joined:  # It has a mask for each choice.
            each = map(_or_first, np.split(flat, np.cumsum(sizes)[:-1]))
            flat = functools.reduce(np.multiply.outer, each).ravel()
        return tuple(flat.nonzero()[0].tolist()) or (0,)


def _evenly_spaced(space: spaces.Box, bins: int | None) -> ActionBins:
    """From bound to bound. A dimension with fewer distinct values than `bins` gets those."""
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    if len(low) not in _USUAL_BINS:
        raise GameError(
            f"its continuous actions have {len(low)} dimensions, and the limit is 1 to "
            f"{max(_USUAL_BINS)}, since every combination of their bins is an action"
        )
    if max(-low.min(), high.max()) >= NO_BOUND:
        raise GameError(f"its actions ({space!r:.80}) need bounds, to be cut into bins")
    table = np.linspace(low, high, bins or _USUAL_BINS[len(low)], axis=1)
    table = table if space.dtype.kind == "f" else table.round()
    return [np.unique(values).astype(float).tolist() for values in table.astype(space.dtype)]


def _bounds(space: spaces.Box) -> tuple[object, ...]:
    return space.shape, space.low.tobytes(), space.high.tobytes()


def _flat_mask(mask: Any) -> NDArray[Any]:
    if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        return np.concatenate([_flat_mask(each) for each in mask])
    flat = np.asarray(mask).ravel()
    if flat.dtype.kind not in "biuf" or not all(0 <= n <= 1 for n in set(flat.tolist())):
        raise GameError(f"the action mask must hold 0 or 1 for each action, not {mask!r:.80}")
    return flat


def _or_first(mask: NDArray[Any]) -> NDArray[np.bool_]:
    return mask.astype(bool) if mask.any() else np.arange(len(mask)) == 0
