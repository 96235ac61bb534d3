"""Training samples: made from episodes, turned by symmetries, and merged where they repeat."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pymcts.errors import EvaluatorError
from pymcts.nn.symmetry import Symmetries
from pymcts.search.results import Episode
from pymcts.training.config import Merge


class Samples(NamedTuple):
    """A row for each of N positions, oldest first."""

    observations: Tensor  # [N, *observation_shape]
    legal: Tensor  # [N, actions], bool
    policies: Tensor  # [N, actions]
    values: Tensor  # [N, 1] or [N, players], starting with the mover
    iterations: Tensor  # [N], the iteration that played it

    @classmethod
    def of(cls, episodes: Sequence[Episode], iteration: int, search_weight: float) -> "Samples":
        """The value target is the game's return, mixed with `search_weight` of the search's."""
        observations, legal, policies, returns, estimates = (
            torch.from_numpy(np.concatenate([getattr(episode, name) for episode in episodes]))
            for name in ("observations", "legal", "policies", "values", "search_values")
        )
        values = torch.lerp(returns, estimates, search_weight)
        values = values.unsqueeze(1) if values.dim() == 1 else values
        return cls(observations, legal, policies, values, torch.full([len(values)], iteration))

    @classmethod
    def join(cls, parts: Iterable["Samples"]) -> "Samples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.values)

    def rows(self, which: Tensor | slice) -> "Samples":
        return Samples(*(column[which] for column in self))

    def to(self, device: torch.device) -> "Samples":
        return Samples(*(column.to(device) for column in self))

    def turned(self, symmetries: Symmetries, which: Tensor) -> "Samples":
        """Row i under symmetry `which[i]`."""
        return self._replace(
            observations=symmetries.turn_observations(self.observations, which),
            legal=symmetries.turn_actions(self.legal, which),
            policies=symmetries.turn_actions(self.policies, which),
        )

    def canonical(self, symmetries: Symmetries) -> "Samples":
        _, giving = symmetries.canonical(self.observations)
        return self.turned(symmetries, giving.byte().argmax(1))

    def merged(self, how: Merge) -> "Samples":
        """A row for each distinct position, with the mean of the targets that `how` keeps."""
        keys = np.hstack(
            [part.flatten(1).contiguous().numpy().view(np.uint8) for part in self[:2]]
        )  # observation and mask
        _, first, inverse = np.unique(
            keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        position, positions = torch.from_numpy(inverse), len(first)

        def largest(column: Tensor) -> Tensor:
            start = column.new_zeros(positions)
            return start.scatter_reduce(0, position, column, "amax", include_self=False)

        latest = largest(self.iterations)
        kept = (self.iterations == latest[position]) | (how == "average")
        if how == "latest_max":
            value = self.values[:, 0].masked_fill(~kept, -torch.inf)
            kept = value == largest(value)[position]
        counts = position[kept].bincount(minlength=positions).unsqueeze(1)

        def mean(column: Tensor) -> Tensor:
            start = column.new_zeros(positions, column.shape[1])
            return start.index_add_(0, position[kept], column[kept]) / counts

        rows = torch.from_numpy(first)
        targets = mean(self.policies), mean(self.values)
        return Samples(self.observations[rows], self.legal[rows], *targets, latest)


def check_episodes(episodes: Iterable[Episode], worker: str) -> None:
    """One NaN in the replay would spoil every later net."""
    for episode in episodes:
        for name in ("observations", "policies", "values", "search_values"):
            if not np.isfinite(getattr(episode, name)).all():
                raise EvaluatorError(f"game {episode.id} from {worker} has non-finite {name}")
