"""MuZero's learner: the same steps, on a loss that unrolls the model along the games played."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pymcts.nn import LARGEST_RETURN, LearnedModel, Model, Symmetries, send
from pymcts.runs import Row
from pymcts.training.config import MuZeroConfig, OptimizerConfig
from pymcts.training.learner import Forward, Learner, as_prediction
from pymcts.training.replay import PackedSamples, Samples, Steps

log = logging.getLogger("pymcts")

_REANALYSED_AT_ONCE = 4096


class Unrolled(NamedTuple):
    """The targets of K steps from each of N positions. The first axis counts the steps."""

    is_real: Tensor  # [K + 1, N]: whether the game has this position
    is_known: Tensor  # [K + 1, N]: that, or it lies after the end. Nothing is known past a limit.
    policies: Tensor  # [K + 1, N, actions]
    values: Tensor  # [K + 1, N]
    actions: Tensor  # [K, N], as are the rest
    rewards: Tensor
    turns: Tensor

    @classmethod
    def of(cls, batch: Samples, length: int) -> "Unrolled":
        """`batch` has the K + 1 rows that follow each position in the window, one after another.

        The search never learns that a game has ended, so the end is an absorbing state: whatever
        the action, it pays nothing and is worth nothing.
        """

        def by_step(column: Tensor) -> Tensor:
            return column.unflatten(0, (-1, length)).transpose(0, 1)

        steps = Steps.of(by_step(batch.steps))
        is_real = F.pad(steps.has_next[:-1].cumprod(0), (0, 0, 1, 0), value=1)
        ends = is_real * (steps.turn == 0)
        is_known = is_real + F.pad(ends[:-1].cumsum(0), (0, 0, 1, 0))
        played = is_real[:-1]
        anything = send(torch.randint(batch.legal.shape[1], played.shape), played.device)
        return cls(
            is_real=is_real,
            is_known=is_known,
            policies=by_step(batch.policies),
            values=by_step(batch.values[:, 0]) * is_real,
            actions=torch.where(played > 0, steps.action[:-1].long(), anything),
            rewards=steps.reward[:-1] * played,
            turns=steps.turn[:-1] * played,
        )


def n_step_returns(steps: Steps, estimates: Tensor, count: int, discount: float) -> Tensor:
    """The rewards of `count` steps, and then the estimate. At a limit, the last estimate stands."""
    returns, is_cut = estimates, (steps.has_next == 0) & (steps.turn != 0)
    for _ in range(count):
        onward = steps.reward + discount * steps.turn * returns.roll(-1)
        returns = torch.where(is_cut, estimates, onward)
    return returns


class UnrollingLearner(Learner):
    def __init__(
        self,
        model: Model,
        name: str,
        augmentation: Symmetries | None,
        device: torch.device,
        config: MuZeroConfig,
    ) -> None:
        super().__init__(model, name, augmentation, device)
        self._config = config
        self._rows_per_sample = config.unroll + 1

    def learn(
        self,
        window: PackedSamples,
        fresh: PackedSamples,
        config: OptimizerConfig,
        used: float,
        advance: Callable[[float], None],
    ) -> Row:
        steps, estimates = Steps.of(window.steps), window.values[:, 0]
        if self._config.reanalyse:
            estimates = torch.where(steps.has_next > 0, self._reanalysed(window), estimates)
        discount = self.model.spec.discount or 1.0
        returns = n_step_returns(steps, estimates, self._config.steps, discount)
        self._warn_of_size(torch.cat([returns, steps.reward]))
        window = window._replace(values=returns.unsqueeze(1))
        return super().learn(window, window.last(fresh.size), config, used, advance)

    @torch.no_grad()
    def _reanalysed(self, window: PackedSamples) -> Tensor:
        """The value of each position by the newest net, rather than by the one that played it."""
        rows = min(window.rows_per_block, _REANALYSED_AT_ONCE)
        blocks = (window.observations.rows(slice(at, at + rows)) for at in range(0, window.size, rows))
        values = [self._net(send(block.unpacked(), self.device))[1][:, 0] for block in blocks]
        return torch.cat(values).cpu()

    def _warn_of_size(self, targets: Tensor) -> None:
        largest = float(targets.abs().max())
        if not (self.model.spec.value_range or self._has_warned_of_units or largest < 0.9 * LARGEST_RETURN):
            self._has_warned_of_units = True
            log.warning("MuZero cannot predict returns beyond %g; scale the rewards down", LARGEST_RETURN)

    def _forward(self, model: Model, batch: Samples) -> Forward:
        assert isinstance(net := model.net, LearnedModel)
        length = self._rows_per_sample
        target, first = Unrolled.of(batch, length), batch.rows(slice(None, None, length))
        latents, features = [net.represent(first.observations)], []
        for actions in target.actions:
            # Half of the gradient goes back through each step, so that its sum stays bounded.
            latent, feature = net.step(torch.lerp(latents[-1].detach(), latents[-1], 0.5), actions)
            latents.append(latent)
            features.append(feature)
        logits, values = net.predict(torch.cat(latents))
        rewards, turns = net.judge(torch.cat(features))

        def mean(errors: Tensor, weights: Tensor) -> Tensor:
            return (errors * weights.flatten()).mean()

        # Nothing is masked below the root, so the policy has to learn which moves are illegal.
        policy = F.cross_entropy(logits, target.policies.flatten(0, 1), reduction="none")
        turn = F.cross_entropy(turns, target.turns.flatten().long() + 1, reduction="none")
        terms = {
            "policy": mean(policy, target.is_real),
            "value": mean(net.support.loss(values, target.values.flatten()), target.is_known),
            "reward": mean(net.support.loss(rewards, target.rewards.flatten()), target.is_known[:-1]),
            "turn": mean(turn, target.is_known[:-1]),
        }
        if self._config.consistency:
            later = batch.observations.unflatten(0, (-1, length))[:, 1:].transpose(0, 1)
            distance = _distance(net, torch.cat(latents[1:]), later.flatten(0, 1))
            terms["consistency"] = self._config.consistency * mean(distance, target.is_real[1:])
        with torch.no_grad():
            prediction = as_prediction([logits[: first.size]], net.support(values[: first.size]), first)
        return Forward(prediction, first, {f"loss_{name}": term for name, term in terms.items()})


def _distance(net: LearnedModel, latents: Tensor, observations: Tensor) -> Tensor:
    """From imagined latent states to those of what was really seen (Ye et al., 2021)."""
    with torch.no_grad():
        seen = net.represent(observations).flatten(1)
    return 1 - F.cosine_similarity(net.projection(latents).flatten(1), seen)
