"""Building whole tours from the policy, a city at a time."""

import torch
from torch import Tensor

from pymcts.tsp.network import Encoding, pick


def roll_out(
    encoding: Encoding, starts: Tensor | None = None, generator: torch.Generator | None = None
) -> tuple[Tensor, Tensor]:
    """A tour from each of `starts` [batch, tours], or from every city.

    Samples with `generator`, which is on the CPU; without one, takes the likeliest city. Returns
    the tours [batch, tours, cities], and their log-probabilities if gradients are being recorded.
    """
    batch, cities, _ = encoding.first.shape
    device = encoding.first.device
    current = torch.arange(cities, device=device).expand(batch, -1) if starts is None else starts
    (first,) = pick(current, encoding.first)
    mask = first.new_zeros(*current.shape, cities).scatter_(2, current[..., None], -torch.inf)
    steps, log_probability = [current], first.new_zeros(current.shape)
    for _ in range(cities - 2):
        logits = encoding.logits(first, current, mask)
        if generator is None:
            choice = logits.max(-1, keepdim=True).indices
        else:
            choice = _sample(logits.detach(), generator)
        if logits.requires_grad:
            log_probability = log_probability + logits.log_softmax(-1).gather(2, choice)[..., 0]
        mask = mask.scatter(2, choice, -torch.inf)
        current = choice[..., 0]
        steps.append(current)
    steps.append(mask.argmax(-1))
    return torch.stack(steps, dim=-1), log_probability


def tour_lengths(distances: Tensor, tours: Tensor) -> Tensor:
    """The closed lengths [batch, tours] of tours [batch, tours, cities], by [batch, from, to]."""
    edges = tours * distances.shape[-1] + tours.roll(-1, dims=-1)
    return distances.flatten(1).gather(1, edges.flatten(1)).view(tours.shape).sum(-1)


def _sample(logits: Tensor, generator: torch.Generator) -> Tensor:
    """Inverts the distribution function: a draw per row, where `multinomial` takes one per city."""
    cumulative = logits.softmax(-1).cumsum(-1)
    draws = 1 - torch.rand(*logits.shape[:-1], 1, generator=generator)  # never 0: a masked city
    choice = torch.searchsorted(cumulative, draws.to(logits.device) * cumulative[..., -1:])
    return choice.clamp_(max=logits.shape[-1] - 1)  # NaN sorts past the end
