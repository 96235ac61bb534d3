"""Tours straight from the policy: greedy ones, and sampled ones."""

from concurrent.futures import Executor

import numpy as np
import torch

from pymcts.tsp.batch import Batch
from pymcts.tsp.network import Encoding
from pymcts.tsp.rollout import roll_out

# A tour costs cities**2. Every city is a start up to 200 cities; beyond, the cost stays level.
START_BUDGET = 200**3
# Tours times cities in one piece of work: enough to hide torch's overhead, yet within the cache.
PIECE = 32_768


def start_cities(cities: int) -> np.ndarray:
    count = min(cities, START_BUDGET // cities**2)
    return np.arange(count) * cities // count


def decode(
    batch: Batch, starts: np.ndarray, pool: Executor, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Records a tour from each start in each view, and returns the lengths [views, starts].

    Samples with `rng`; without it, is greedy.
    """
    most = max(1, min(PIECE // (len(starts) * batch.cities), batch.views // 2))
    pieces = [slice(first, first + most) for first in range(0, batch.views, most)]
    seeds = [None if rng is None else int(rng.integers(2**63)) for _ in pieces]
    parts = pool.map(_tours, map(batch.encoding.select, pieces), [starts] * len(pieces), seeds)
    # Each piece is recorded as it ends, since the deadline may cut off the next.
    lengths = [
        batch.record(np.arange(batch.views)[piece].repeat(len(starts)), tours)
        for piece, tours in zip(pieces, parts, strict=True)
    ]
    return np.concatenate(lengths).reshape(batch.views, -1)


def sample(batch: Batch, pool: Executor, rng: np.random.Generator, rollouts: int) -> None:
    """Samples up to `rollouts` tours of each instance, spread over its views and cities."""
    left = -(-rollouts // batch.forms)
    each_round = min(PIECE // batch.cities, START_BUDGET // batch.cities**2) // 4
    while left > 0:
        starts = np.resize(rng.permutation(batch.cities), min(left, each_round))
        decode(batch, starts, pool, rng)
        left -= len(starts)


@torch.inference_mode()
def _tours(encoding: Encoding, starts: np.ndarray, seed: int | None) -> np.ndarray:
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    first = torch.from_numpy(starts).to(encoding.first.device).expand(len(encoding.first), -1)
    tours, _ = roll_out(encoding, first, generator)
    return tours.flatten(0, 1).cpu().numpy()
