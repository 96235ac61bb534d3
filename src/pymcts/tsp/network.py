"""POMO's attention network (Kwon et al., 2020), and its file.

The encoder runs once for an instance. The decoder then builds many tours from that encoding.
"""

import os
from pathlib import Path
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pymcts.errors import EvaluatorError, FileError
from pymcts.nn.storage.finding import RUN_MODEL
from pymcts.nn.storage.tensors import TensorFile, load_weights, prefixed
from pymcts.tsp.config import NetConfig

BUNDLED = Path(__file__).parent / "bundled.safetensors"
MODEL, CHECKPOINT = "TSP model", "TSP checkpoint"  # the kinds of file that hold a policy
LOGIT_CLIP = 10


class Encoding(NamedTuple):
    """All that the decoder needs to know of a batch of instances."""

    first: Tensor  # [batch, cities, width]: the part of the query that the start city gives
    last: Tensor  # [batch, cities, width]: the part that the current city gives
    keys: Tensor  # [batch, heads, cities, width / heads]
    values: Tensor  # [batch, heads, cities, width / heads]
    pointers: Tensor  # [batch, width, cities]
    bias: Tensor  # [batch, from, to]

    def checked(self) -> Self:
        if not torch.stack([part.isfinite().all() for part in self]).all():
            raise EvaluatorError(
                "the TSP model gave NaN or infinity; train with a lower learning_rate"
            )
        return self

    def logits(self, first: Tensor, current: Tensor, mask: Tensor) -> Tensor:
        """Scores each next city of each partial tour, as [batch, tours, cities].

        `first` is picked from `self.first`, and `current` is [batch, tours]. `mask` is
        -inf at visited cities and 0 elsewhere.
        """
        last, bias = pick(current, self.last, self.bias)
        queries = _split_heads(first + last, self.keys.shape[1])
        glimpse = F.scaled_dot_product_attention(queries, self.keys, self.values, mask[:, None])
        scores = torch.baddbmm(bias, _join_heads(glimpse), self.pointers)
        return torch.add(mask, scores.tanh(), alpha=LOGIT_CLIP)


class Policy(nn.Module):
    """Maps cities in the unit square, [batch, cities, 2], to their `Encoding`."""

    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        self.config = config
        self.embed = nn.Linear(2, config.width)
        self.layers = nn.ModuleList(_EncoderLayer(config) for _ in range(config.layers))
        self.project = nn.Linear(config.width, 4 * config.width, bias=False)
        self.combine = nn.Linear(config.width, config.width)

    def forward(self, cities: Tensor) -> Encoding:
        config = self.config
        locality, nearness = _distance_biases(cities, config.heads)
        x = self.embed((cities - 0.5) * 12**0.5)  # zero mean and unit variance
        for layer in self.layers:
            x = layer(x, locality if config.distance_bias else None)
        first, last, keys, values = self.project(x).chunk(4, dim=-1)

        # The combining layer is folded into the pointers, so it runs per city and not per step.
        # With the distance bias added to them, the scores must be smaller, or the tanh saturates.
        x = x * config.width**-0.5 * (0.25 if config.distance_bias else 1)
        pointers = (x @ self.combine.weight).mT
        bias = (x @ self.combine.bias)[:, None].expand_as(nearness)
        if config.distance_bias:
            bias = bias + nearness
        keys, values = _split_heads(keys, config.heads), _split_heads(values, config.heads)
        parts = first, last, keys, values, pointers, bias
        return Encoding._make(part.contiguous() for part in parts)

    @property
    def device(self) -> torch.device:
        return self.embed.weight.device


def load_policy(source: str | os.PathLike[str] | None = None) -> Policy:
    """Loads a run's best weights, a model or checkpoint file, or by default the bundled model."""
    path = BUNDLED if source is None else Path(source)
    if path.is_dir():
        path /= RUN_MODEL
    file = TensorFile.read(path, MODEL, CHECKPOINT)
    try:
        config = NetConfig.from_tables({**file.info["net"]})
    except (KeyError, TypeError, ValueError) as error:
        raise FileError(f"{path} does not describe a TSP model: {error}") from error
    with torch.device("meta"):  # The weights' shapes are checked before any memory is taken.
        policy = Policy(config)
    load_weights(policy, file.group("policy"), str(path), assign=True)
    return policy


def pack_policy(policy: Policy) -> TensorFile:
    tensors = prefixed("policy", policy.state_dict())
    return TensorFile(MODEL, tensors, {"net": policy.config.model_dump()})


def pick(cities: Tensor, *tables: Tensor) -> list[Tensor]:
    """Rows `cities` [batch, tours] of each table [batch, cities, n]. Faster than `gather`."""
    batch, size, _ = tables[0].shape
    rows = (cities + torch.arange(0, batch * size, size, device=cities.device)[:, None]).flatten()
    return [table.flatten(0, 1).index_select(0, rows).view(*cities.shape, -1) for table in tables]


def euclidean(cities: Tensor) -> Tensor:
    # The default goes through a matrix product, which loses the digits of short edges.
    return torch.cdist(cities, cities, compute_mode="donot_use_mm_for_euclid_dist")


class _EncoderLayer(nn.Module):
    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.combine = nn.Linear(width, width)
        self.attention_norm = _InstanceNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, config.hidden), nn.ReLU(inplace=True), nn.Linear(config.hidden, width)
        )
        self.feed_forward_norm = _InstanceNorm(width)

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        queries, keys, values = (_split_heads(p, self.heads) for p in self.project(x).chunk(3, -1))
        attended = F.scaled_dot_product_attention(queries, keys, values, bias)
        x = self.attention_norm(x + self.combine(_join_heads(attended)))
        return self.feed_forward_norm.forward(x + self.feed_forward(x))


class _InstanceNorm(nn.Module):
    """`nn.InstanceNorm1d` for [batch, cities, width], without its two transposed copies."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean(1, keepdim=True)
        scale = torch.rsqrt((x * x).mean(1, keepdim=True) + 1e-5) * self.weight
        return torch.addcmul(self.bias, x, scale)


def _distance_biases(cities: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """For the encoder, [batch, heads, from, to], and for the pointer, [batch, from, to]."""
    # In units of the spacing between neighbours, so that they mean the same at every size.
    distances = euclidean(cities) * cities.shape[1] ** 0.5
    slopes = 4 * 0.5 ** torch.arange(heads, device=cities.device)  # each head sees twice as far
    return -slopes[:, None, None] * distances[:, None], -0.6 * torch.log(distances + 0.05)


def _split_heads(x: Tensor, heads: int) -> Tensor:
    return torch.unflatten(x, -1, (heads, -1)).transpose(1, 2)


def _join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)
