"""One epoch of POMO: REINFORCE from every start city, with their mean as the baseline."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pymcts.errors import EvaluatorError
from pymcts.tsp.config import TrainConfig
from pymcts.tsp.network import Policy, euclidean
from pymcts.tsp.rollout import roll_out, tour_lengths


def pomo_loss(
    lengths: Tensor, log_probability: Tensor, leader_weight: float = 0, invariance_weight: float = 0
) -> Tensor:
    """Both tensors are [instances, starts]."""
    advantage = lengths.mean(1, keepdim=True) - lengths
    best, leader = advantage.max(1)
    # Only the best of the tours is ever used, so it is worth more than the mean.
    weight = 1 + leader_weight * F.one_hot(leader, lengths.shape[1])
    reinforce = -(weight * advantage * log_probability).mean()
    # Makes all of an instance's tours less likely, as far as its starts disagree.
    invariance = (best * log_probability.sum(1)).mean()
    return reinforce + invariance_weight * invariance


def train_epoch(
    policy: Policy,
    optimizer: torch.optim.Optimizer,
    config: TrainConfig,
    epoch: int,
    pool: Executor,
) -> Iterator[dict[str, float]]:
    """Yields the figures of each step. Its randomness follows from the seed and epoch alone."""
    rng = np.random.default_rng([config.seed, epoch])
    for group in optimizer.param_groups:
        group["lr"] = config.rate(epoch)
    for size in config.curriculum.draw(epoch, config.batches, rng):
        seeds = rng.integers(2**63, size=config.shards).tolist()
        gradients, figures = zip(
            *pool.map(partial(_shard, policy, config, size), seeds), strict=True
        )
        loss, length = torch.stack(figures).mean(0).tolist()
        if not np.isfinite(loss):
            raise EvaluatorError(f"the loss became {loss} in epoch {epoch}; lower learning_rate")
        for parameter, *parts in zip(policy.parameters(), *gradients, strict=True):
            parameter.grad = torch.stack(parts).mean(0)
        optimizer.step()
        yield {"cities": size, "loss": loss, "train_length": length}


def _shard(
    policy: Policy, config: TrainConfig, size: int, seed: int
) -> tuple[tuple[Tensor, ...], Tensor]:
    """The gradients, and [loss, best length], of one part of a batch. Runs on a worker thread."""
    generator = torch.Generator().manual_seed(seed)
    cities = torch.rand(config.batch_size // config.shards, size, 2, generator=generator)
    cities = cities.to(policy.device)
    tours, log_probability = roll_out(policy(cities), generator=generator)
    lengths = tour_lengths(euclidean(cities), tours)
    loss = pomo_loss(lengths, log_probability, config.leader_weight, config.invariance_weight)
    gradients = torch.autograd.grad(loss, list(policy.parameters()))
    return gradients, torch.stack([loss.detach(), lengths.amin(1).mean()])
