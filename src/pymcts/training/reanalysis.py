"""Value targets that are made afresh for every iteration, by the newest net.

A stored target says what an older policy collected. These stay true of the present one, so the
window can keep early games, whose positions a better policy no longer visits.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pymcts.training.samples import Steps
from pymcts.training.window import Window

_LEAST_FORGETTING = 0.05  # A floor for the divisor, which reaches 0 in endless undiscounted games.


def reanalyse(
    window: Window, value_of: Callable[[Tensor], Tensor], count: int, discount: float
) -> None:
    """A game's last row keeps its stored value, which covers whatever came after it."""
    samples = window.contents()
    values = torch.cat([value_of(each.unpacked()["observations"]) for each in samples.blocks()])
    steps, stored = Steps.of(samples.columns["steps"]), samples.columns["values"][:, 0]
    goes_on = steps.has_next > 0
    returns = centred_returns(steps, torch.where(goes_on, values, stored), count, discount)
    window.set_column("values", torch.where(goes_on, returns, stored).unsqueeze(1))


def n_step_returns(steps: Steps, estimates: Tensor, count: int, discount: float) -> Tensor:
    """The rewards of `count` steps, and then the estimate. At a limit, the last estimate stands."""
    returns, is_cut = estimates, (steps.has_next == 0) & (steps.turn != 0)
    for _ in range(count):
        onward = steps.reward + discount * steps.turn * returns.roll(-1)
        returns = torch.where(is_cut, estimates, onward)
    return returns


def centred_returns(steps: Steps, estimates: Tensor, count: int, discount: float) -> Tensor:
    """As `n_step_returns`, with the estimates all shifted so that on average they are right.

    Bootstrapping alone takes dozens of iterations to find their level. Until then a deeper line
    looks better or worse only for being deeper, and the search says nothing about the moves.
    """
    returns = n_step_returns(steps, estimates, count, discount)
    unpaid = steps._replace(reward=torch.zeros_like(estimates))
    share = n_step_returns(unpaid, torch.ones_like(estimates), count, discount)
    shift = (returns - estimates).mean() / (1 - share.mean()).clamp(min=_LEAST_FORGETTING)
    return returns + share * shift
