"""POMO (Kwon et al., 2020): an epoch of REINFORCE from every start city, and validation."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pymcts.errors import EvaluatorError
from pymcts.nn.devices import send
from pymcts.tsp.config import TrainConfig, ValidationSet
from pymcts.tsp.decoding import roll_out
from pymcts.tsp.network import Policy, euclidean

TOURS_AT_ONCE = 1024  # in validation


def train_epoch(
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    config: TrainConfig,
    epoch: int,
    pool: Executor,
) -> Iterator[dict[str, float]]:
    """Yields the metrics of each step. Its randomness follows from the seed and epoch alone."""
    rng = np.random.default_rng([config.seed, epoch])
    for group in optimizer.param_groups:
        group["lr"] = config.rate(epoch)
    for size in config.curriculum.draw(epoch, config.batches, rng):
        seeds = rng.integers(2**63, size=config.shards).tolist()
        gradients, metrics = zip(
            *pool.map(partial(_shard_gradients, policy, config, size), seeds), strict=True
        )
        loss, length = torch.stack(metrics).mean(0).tolist()
        if not np.isfinite(loss):
            raise EvaluatorError(f"the loss became {loss} in epoch {epoch}; lower learning_rate")
        for parameter, *parts in zip(policy.parameters(), *gradients, strict=True):
            parameter.grad = torch.stack(parts).mean(0)
        optimizer.step()
        yield {"cities": size, "loss": loss, "train_length": length}


def _shard_gradients(
    policy: Policy, config: TrainConfig, size: int, seed: int
) -> tuple[tuple[Tensor, ...], Tensor]:
    """The gradients, and [loss, best length], of one part of a batch. Runs on a worker thread."""
    generator = torch.Generator().manual_seed(seed)
    cities = torch.rand(config.batch_size // config.shards, size, 2, generator=generator)
    cities = send(cities, policy.device)
    tours, log_probability = roll_out(policy(cities), generator=generator)
    lengths = _lengths(cities, tours)
    loss = pomo_loss(lengths, log_probability, config.leader_weight, config.invariance_weight)
    gradients = torch.autograd.grad(loss, list(policy.parameters()))
    return gradients, torch.stack([loss.detach(), lengths.amin(1).mean()])


def pomo_loss(
    lengths: Tensor, log_probability: Tensor, leader_weight: float = 0, invariance_weight: float = 0
) -> Tensor:
    """Both tensors are [instances, starts]. The baseline is the mean over an instance's starts."""
    advantage = lengths.mean(1, keepdim=True) - lengths
    best, leader = advantage.max(1)
    # Solving keeps only the shortest tour, so that one counts more than the others.
    weight = 1 + leader_weight * torch.zeros_like(lengths).scatter_(1, leader[:, None], 1)
    reinforce = -(weight * advantage * log_probability).mean()
    # Makes all of an instance's tours less likely, the more so when its starts disagree.
    invariance = (best * log_probability.sum(1)).mean()
    return reinforce + invariance_weight * invariance


@torch.no_grad()
def validate(policy: Policy, sets: Iterable[ValidationSet]) -> dict[str, float]:
    """Greedy tours, best over all starts: `length_N` and, given references, `gap_N` in percent."""
    metrics = {}
    for each in sets:
        cities = torch.tensor(each.coordinates(), dtype=torch.float32, device=policy.device)
        parts = torch.split(cities, max(1, TOURS_AT_ONCE // each.cities))
        lengths = torch.cat([_shortest(policy, part) for part in parts]).cpu().double()
        metrics[f"length_{each.cities}"] = lengths.mean().item()
        if each.lengths:
            gaps = 100 * (lengths / torch.tensor(each.lengths, dtype=torch.float64) - 1)
            metrics[f"gap_{each.cities}"] = gaps.mean().item()
    return metrics


def _shortest(policy: Policy, cities: Tensor) -> Tensor:
    tours, _ = roll_out(policy(cities).checked())
    return _lengths(cities, tours).amin(1)


def _lengths(cities: Tensor, tours: Tensor) -> Tensor:
    """The lengths [batch, tours] of closed tours [batch, tours, cities]."""
    edges = tours * cities.shape[1] + tours.roll(-1, dims=-1)
    return euclidean(cities).flatten(1).gather(1, edges.flatten(1)).view(tours.shape).sum(-1)
