"""MuZero's learner: the same steps, on a loss that unrolls the model along the games played."""

import logging
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pymcts.games import Game
from pymcts.nn import LearnedModel, Model, Symmetries, send
from pymcts.runs import Row
from pymcts.search import QuietPlay, SearchConfig, self_play
from pymcts.training.config import MuZeroConfig, OptimizerConfig
from pymcts.training.learner import Forward, Learner, as_prediction
from pymcts.training.replay import PackedSamples, Samples, Steps
from pymcts.training.value_units import RANDOM_GAMES

log = logging.getLogger("pymcts")

_RANDOM_MOVES = 200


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
        """`batch` has K + 1 consecutive rows for each position: its own, and the K after it.

        The search never learns that a game has ended, so the end is an absorbing state: whatever
        the action, it pays nothing and is worth nothing.
        """
        steps = Steps.of(_by_step(batch.steps, length))
        is_real = F.pad(steps.has_next[:-1].cumprod(0), (0, 0, 1, 0), value=1)
        ends = is_real * (steps.turn == 0)
        is_known = is_real + F.pad(ends[:-1].cumsum(0), (0, 0, 1, 0))
        played = is_real[:-1]
        anything = send(torch.randint(batch.legal.shape[1], played.shape), played.device)
        return cls(
            is_real=is_real,
            is_known=is_known,
            policies=_by_step(batch.policies, length),
            values=_by_step(batch.values[:, 0], length) * is_real,
            actions=torch.where(played > 0, steps.action[:-1].long(), anything),
            rewards=steps.reward[:-1] * played,
            turns=steps.turn[:-1] * played,
        )


def _by_step(column: Tensor, length: int) -> Tensor:
    return torch.unflatten(column, 0, (-1, length)).transpose(0, 1)


def calibrate_support(model: Model, game: Game, max_moves: int) -> None:
    """Fits the bins to the game's range, or else to the rewards of some random games."""
    assert isinstance(model.net, LearnedModel)
    if game.value_range:
        largest = max(map(abs, game.value_range))
        return model.net.support.span(largest, largest)
    play = QuietPlay(max_moves=min(max_moves, _RANDOM_MOVES))
    episodes = self_play(game, model, SearchConfig(0), games=RANDOM_GAMES, play=play, seed=0)
    unit = max(float(np.abs(episode.rewards).max()) for episode in episodes) or 1.0
    horizon = min(1 / max(1 - game.discount, 1e-9), max_moves) if game.step_rewards else 5
    return model.net.support.span(unit, 2 * unit * horizon)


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
        self._warn_of_size(torch.cat([window.values[:, 0], Steps.of(window.steps).reward]))
        return super().learn(window, fresh, config, used, advance)

    def _value_scale(self, window: PackedSamples, errors: Tensor) -> float:
        """Before any reward is found the returns have no spread, and any step would look huge."""
        unit = float(cast(LearnedModel, self.model.net).support.unit)
        return max(super()._value_scale(window, errors), unit)

    def _warn_of_size(self, targets: Tensor) -> None:
        net = cast(LearnedModel, self.model.net)
        if not self._has_warned_of_units and targets.abs().max() > 1.5 * net.support.largest:
            self._has_warned_of_units = True
            log.warning(
                "this model cannot predict returns beyond %.3g, a limit that was set from random "
                "play; scale the rare large rewards down",
                net.support.largest,
            )

    def _forward(self, model: Model, batch: Samples) -> Forward:
        net = cast(LearnedModel, model.net)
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
            "reward": mean(
                net.support.loss(rewards, target.rewards.flatten()), target.is_known[:-1]
            ),
            "turn": mean(turn, target.is_known[:-1]),
        }
        if self._config.consistency:
            later = _by_step(batch.observations, length)[1:]
            distance = _distance(net, torch.cat(latents[1:]), later.flatten(0, 1))
            terms["consistency"] = self._config.consistency * mean(distance, target.is_real[1:])
        with torch.no_grad():
            prediction = as_prediction(
                [logits[: first.size]], net.support(values[: first.size]), first
            )
        return Forward(prediction, first, {f"loss_{name}": term for name, term in terms.items()})


def _distance(net: LearnedModel, latents: Tensor, observations: Tensor) -> Tensor:
    """From imagined latent states to those of what was really seen (Ye et al., 2021)."""
    with torch.no_grad():
        seen = net.represent(observations).flatten(1)
    return 1 - F.cosine_similarity(net.projection(latents).flatten(1), seen)
