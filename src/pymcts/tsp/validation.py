"""Scoring a policy on fixed instances."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pymcts.tsp.config import ValidationSet
from pymcts.tsp.network import Policy, euclidean
from pymcts.tsp.rollout import roll_out, tour_lengths

TOURS_AT_ONCE = 1024


@torch.no_grad()
def validate(policy: Policy, sets: Iterable[ValidationSet]) -> dict[str, float]:
    """Greedy tours, best over all starts: `length_N` and, given references, `gap_N` in percent."""
    figures = {}
    for each in sets:
        cities = torch.tensor(each.coordinates(), dtype=torch.float32, device=policy.device)
        parts = torch.split(cities, max(1, TOURS_AT_ONCE // each.cities))
        lengths = torch.cat([_shortest(policy, part) for part in parts]).cpu().double()
        figures[f"length_{each.cities}"] = lengths.mean().item()
        if each.lengths:
            gaps = 100 * (lengths / torch.tensor(each.lengths, dtype=torch.float64) - 1)
            figures[f"gap_{each.cities}"] = gaps.mean().item()
    return figures


def _shortest(policy: Policy, cities: Tensor) -> Tensor:
    tours, _ = roll_out(policy(cities).checked())
    return tour_lengths(euclidean(cities), tours).amin(1)
