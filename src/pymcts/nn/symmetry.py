"""A game's symmetries applied to batches: augmentation, and SLAP's canonical form."""

import numpy as np
import torch
from torch import Tensor, nn

from pymcts.games import Game
from pymcts.games.game import symmetry_group


class Symmetries(nn.Module):
    """S symmetries as index tables, the identity first."""

    observations: Tensor  # [S, observation size]
    actions: Tensor  # [S, actions]
    inverse_actions: Tensor

    def __init__(self, observations: Tensor, actions: Tensor) -> None:
        super().__init__()
        self.register_buffer("observations", observations)
        self.register_buffer("actions", actions)
        self.register_buffer("inverse_actions", actions.argsort(1), persistent=False)

    @classmethod
    def of(cls, game: Game) -> "Symmetries":
        group = symmetry_group(game)
        return cls(
            torch.from_numpy(np.stack([each.observation for each in group])).long(),
            torch.from_numpy(np.stack([each.actions for each in group])).long(),
        )

    @property
    def count(self) -> int:
        return len(self.actions)

    def turn_observations(self, observations: Tensor, which: Tensor) -> Tensor:
        """Row i under symmetry `which[i]`."""
        return observations.flatten(1).gather(1, self.observations[which]).view(observations.shape)

    def turn_actions(self, rows: Tensor, which: Tensor) -> Tensor:
        """Row i of a policy or a mask under symmetry `which[i]`."""
        return rows.gather(1, self.actions[which])

    def canonical(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's lexicographically largest form, and a mask [batch, S] of the turns to it."""
        return largest_form(observations, self.observations)

    def restore(self, logits: Tensor, turns: Tensor) -> Tensor:
        """Turns the logits of the canonical form back into those of the position itself.

        Several symmetries give the form when the position is itself symmetric. Their mean gives
        equivalent moves equal logits, which choosing one of them would not.
        """
        weights = turns.to(logits.dtype).unsqueeze(2)
        return (logits[:, self.inverse_actions] * weights).sum(1) / weights.sum(1)


@torch.fx.wrap
def largest_form(observations: Tensor, orders: Tensor) -> tuple[Tensor, Tensor]:
    flat = observations.flatten(1)
    forms = [flat.gather(1, order.expand_as(flat)) for order in orders]
    # Two forms are ordered by their first difference. With these weights on the differences' signs,
    # that one has the greatest size. Finding it with argmax is far slower.
    earliness = torch.arange(flat.shape[1], 0, -1, dtype=torch.float32, device=flat.device)
    best = forms[0]
    for form in forms[1:]:
        difference = (form - best).sign() * earliness
        larger = difference.amax(1, keepdim=True) > -difference.amin(1, keepdim=True)
        best = torch.where(larger, form, best)
    turns = torch.stack([(form - best).abs().amax(1) == 0 for form in forms], 1)
    return best.view(observations.shape), turns


def canonical_openings(game: Game) -> list[int]:
    """One first move from each set of equivalent ones: the lowest."""
    start = game.initial_state()
    lowest = np.min([each.actions for each in symmetry_group(game)], axis=0)
    return [action for action in game.legal_actions(start) if lowest[action] == action]
