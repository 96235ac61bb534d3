"""Building tours straight from the policy, greedily or by sampling, and keeping the best."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pymcts._support.arguments import whole
from pymcts.nn.devices import send
from pymcts.nn.runtimes.threads import torch_threads
from pymcts.search.settings import available_cores
from pymcts.tsp.network import Encoding, Policy, pick
from pymcts.tsp.problem import Problem, on_plane

# Pairs of cities in one call of the encoder, which no deadline can interrupt.
PAIRS_AT_ONCE = 200_000
# A tour costs cities**2. Up to 200 cities, every city is a start. Larger instances get fewer
# starts, so that they cost no more in all.
START_BUDGET = 200**3
# Tours times cities in one job: enough to hide torch's overhead, and few enough to fit the cache.
JOB_SIZE = 32_768


class OutOfTimeError(TimeoutError):
    """Ends the work on a batch, whose best tours so far are the answer."""


@dataclass(frozen=True)
class Deadline:
    """Checked before every decoding step, since one batch of large tours takes seconds."""

    at: float  # by time.monotonic()

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(time.monotonic() + seconds)

    def check(self) -> float:
        """The seconds that are left. Raises OutOfTimeError if there are none."""
        if (seconds := self.at - time.monotonic()) <= 0:
            raise OutOfTimeError
        return seconds


NEVER = Deadline(math.inf)


class Batch:
    """Instances of one size that are solved together, and the best tour found for each.

    Each instance is encoded under the first `forms` symmetries of the square. One such encoding
    is a view, and view i shows instance i // forms.
    """

    def __init__(
        self, problems: Sequence[Problem], policy: Policy, forms: int, deadline: Deadline = NEVER
    ) -> None:
        deadline.check()
        self.deadline = deadline
        self.forms, self.views, self.cities = forms, forms * len(problems), len(problems[0])
        self.distances = np.stack([problem.distances() for problem in problems])
        points = np.concatenate([augment(unit_square(on_plane(p)))[:forms] for p in problems])
        cities = torch.from_numpy(points).float().to(policy.device)
        pieces = []
        for views in torch.split(cities, max(1, PAIRS_AT_ONCE // self.cities**2)):
            deadline.check()
            pieces.append(policy(views).checked())
        self.encoding = Encoding._make(map(torch.cat, zip(*pieces, strict=True)))
        self.best_tours = np.zeros((len(problems), self.cities), dtype=np.int64)
        self.best_lengths = np.full(len(problems), np.inf)

    def lengths(self, instances: np.ndarray | int, tours: np.ndarray) -> np.ndarray:
        """Of tours [rows, cities], in their instances' own metrics."""
        return np.asarray(self.distances[instances, tours, np.roll(tours, -1, axis=1)].sum(1))

    def record(self, views: np.ndarray, tours: np.ndarray) -> np.ndarray:
        """Returns the tours' lengths, and keeps the best."""
        instances = views // self.forms
        lengths = self.lengths(instances[:, None], tours)
        better = np.flatnonzero(lengths < self.best_lengths[instances])
        for row in better[np.argsort(-lengths[better], kind="stable")]:
            self.best_tours[instances[row]] = tours[row]
            self.best_lengths[instances[row]] = lengths[row]
        return lengths


def start_cities(cities: int) -> np.ndarray:
    count = min(cities, START_BUDGET // cities**2)
    return np.arange(count) * cities // count


def decode(
    batch: Batch, starts: np.ndarray, pool: Executor, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Records a tour from each start in each view, and returns the lengths [views, starts].

    The tours are sampled if `rng` is given, and greedy otherwise.
    """

    @torch.inference_mode()
    def build_tours(views: slice, seed: int | None) -> np.ndarray:
        encoding = Encoding._make(part[views] for part in batch.encoding)
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        first = send(torch.from_numpy(starts), encoding.first.device)
        tours, _ = roll_out(
            encoding, first.expand(len(encoding.first), -1), generator, batch.deadline
        )
        return tours.flatten(0, 1).cpu().numpy()

    size = max(1, min(JOB_SIZE // (len(starts) * batch.cities), batch.views // 2))
    jobs = [slice(first, first + size) for first in range(0, batch.views, size)]
    seeds = [None if rng is None else int(rng.integers(2**63)) for _ in jobs]
    # Each job's tours are recorded as it ends, since the deadline may cut off the next.
    lengths = [
        batch.record(np.arange(batch.views)[views].repeat(len(starts)), tours)
        for views, tours in zip(jobs, pool.map(build_tours, jobs, seeds), strict=True)
    ]
    return np.concatenate(lengths).reshape(batch.views, -1)


def sample(batch: Batch, pool: Executor, rng: np.random.Generator, rollouts: int) -> None:
    """Samples up to `rollouts` tours of each instance, spread over its views and cities."""
    left = -(-rollouts // batch.forms)
    each_round = min(JOB_SIZE // batch.cities, START_BUDGET // batch.cities**2) // 4
    while left > 0:
        starts = np.resize(rng.permutation(batch.cities), min(left, each_round))
        decode(batch, starts, pool, rng)
        left -= len(starts)


def roll_out(
    encoding: Encoding,
    starts: Tensor | None = None,
    generator: torch.Generator | None = None,
    deadline: Deadline = NEVER,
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
        deadline.check()
        logits = encoding.logits(first, current, mask)
        if generator is None:
            choice = logits.max(-1, keepdim=True).indices
        else:
            choice = _draw_cities(logits.detach(), generator)
        if logits.requires_grad:
            log_probability = log_probability + logits.log_softmax(-1).gather(2, choice)[..., 0]
        mask = mask.scatter(2, choice, -torch.inf)
        current = choice[..., 0]
        steps.append(current)
    steps.append(mask.argmax(-1))
    return torch.stack(steps, dim=-1), log_probability


@contextmanager
def torch_pool(threads: int | None, jobs: int, device: torch.device) -> Iterator[Executor]:
    """Workers for `jobs` jobs at a time, which divide `threads` among them.

    A decoding step is too small for torch to split well, so whole jobs side by side are faster.
    An accelerator gets one worker: it would gain nothing from more, and MPS would abort.
    """
    threads = available_cores() if threads is None else whole("threads", threads, 1, 1024)
    workers = min(threads, jobs) if device.type == "cpu" else 1
    each = threads // workers
    with torch_threads(each):
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def unit_square(points: np.ndarray) -> np.ndarray:
    """Centres the points in the square that the policy was trained on, keeping their shape."""
    low, high = points.min(0), points.max(0)
    # On average, this many uniform points span this share of a side.
    span = (len(points) - 1) / (len(points) + 1)
    return np.asarray((points - (low + high) / 2) / ((high - low).max() or 1) * span + 0.5)


def augment(points: np.ndarray) -> np.ndarray:
    """The square's eight symmetries, [8, cities, 2], the identity first."""
    return np.stack([
        np.stack([1 - a if flip_a else a, 1 - b if flip_b else b], axis=-1)
        for a, b in (points.T, points.T[::-1])
        for flip_b in (False, True)
        for flip_a in (False, True)
    ])  # fmt: skip


def _draw_cities(logits: Tensor, generator: torch.Generator) -> Tensor:
    """Inverse transform sampling: one random number per row, where `multinomial` needs many."""
    cumulative = logits.softmax(-1).cumsum(-1)
    # A draw of 0 could choose a city that is already visited.
    draws = 1 - torch.rand(*logits.shape[:-1], 1, generator=generator)
    choice = torch.searchsorted(cumulative, send(draws, logits.device) * cumulative[..., -1:])
    return choice.clamp_(max=logits.shape[-1] - 1)  # NaN sorts past the end
