"""MuZero: the search steps a learned model, whose loss unrolls it along the games played."""

from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pymcts.games import Game
from pymcts.games.environment import Environment
from pymcts.games.length import move_limit
from pymcts.nn.dynamics import LearnedModel
from pymcts.nn.model import Model
from pymcts.nn.runtimes.choice import make_evaluator
from pymcts.nn.spec import ModelSpec
from pymcts.search import SearchConfig, self_play
from pymcts.search.config import TrialPlay
from pymcts.search.evaluators import Evaluator
from pymcts.training.algorithms.base import Algorithm, Forward
from pymcts.training.config import TrainConfig
from pymcts.training.losses import Prediction
from pymcts.training.own_loss import Loss
from pymcts.training.samples import Samples, Steps
from pymcts.training.value_units import RANDOM_GAMES
from pymcts.training.window import Window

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
        steps = Steps.of(_by_step(batch["steps"], length))
        is_real = F.pad(steps.has_next[:-1].cumprod(0), (0, 0, 1, 0), value=1)
        ends = is_real * (steps.turn == 0)
        is_known = is_real + F.pad(ends[:-1].cumsum(0), (0, 0, 1, 0))
        played = is_real[:-1]
        anything = torch.randint(batch["legal"].shape[1], played.shape, device=played.device)
        return cls(
            is_real=is_real,
            is_known=is_known,
            policies=_by_step(batch["policies"], length),
            values=_by_step(batch["values"][:, 0], length) * is_real,
            actions=torch.where(played > 0, steps.action[:-1].long(), anything),
            rewards=steps.reward[:-1] * played,
            turns=steps.turn[:-1] * played,
        )


def _by_step(column: Tensor, length: int) -> Tensor:
    return torch.unflatten(column, 0, (-1, length)).transpose(0, 1)


class MuZero(Algorithm):
    has_latent_states = True

    def __init__(self, config: TrainConfig, own_net: nn.Module | None, own_loss: Loss | None):
        if own_net is not None or own_loss is not None:
            raise ValueError(
                "MuZero has its own nets and loss; search a model of your own with "
                "pymcts.compat.mctx"
            )
        super().__init__(config, own_net, own_loss)
        self.rows_per_sample = config.muzero.unroll + 1
        self._horizon = 1.0  # A return is at most about twice this many of the largest rewards.

    @staticmethod
    def recipe(game: Game, name: str) -> str:
        return "muzero_duel" if game.num_players == 2 else "muzero"

    def as_played(self, game: Game) -> Game:
        return game.without_copies() if isinstance(game, Environment) else game

    def model_spec(self, game: Game) -> ModelSpec:
        steps = min(1 / max(1 - game.discount, 1e-9), move_limit(game, self.config.play.max_moves))
        self._horizon = steps if game.step_rewards else 5
        return self.config.model_spec(game, own_net=False, discount=float(game.discount))

    def cheapest_evaluator(self, model: Model, game: Game) -> Evaluator:
        return make_evaluator(self.config.runtime, model, game)

    def calibrate(self, model: Model, game: Game) -> None:
        """Fits the bins to the game's range, or else to the rewards of some random games."""
        support = cast(LearnedModel, model.net).support
        if game.value_range:
            largest = max(map(abs, game.value_range))
            return support.span(largest, largest)
        play = TrialPlay(max_moves=min(move_limit(game, self.config.play.max_moves), _RANDOM_MOVES))
        episodes = self_play(game, model, SearchConfig(0), games=RANDOM_GAMES, play=play, seed=0)
        sizes = np.abs(np.concatenate([episode.rewards for episode in episodes]))
        if not sizes.any():
            return support.span(0, 0)
        unit, largest = float(np.median(sizes[sizes > 0])), float(sizes.max())
        # A rare large reward, such as for a crash, is not paid at every step.
        return support.span(unit, max(2 * unit * self._horizon, 4 * largest))

    def fit_units(self, model: Model, window: Window) -> None:
        """Widens the bins for returns beyond them. The first reward of all sets their unit."""
        net = cast(LearnedModel, model.net)
        reward = float(Steps.of(window.column("steps")).reward.abs().max())
        # The rewards bound the values, which could otherwise raise their own limit without end.
        most = 2 * reward * self._horizon
        needed = min(max(float(window.column("values").abs().max()), reward), most)
        if model.spec.value_range is None and needed > 1.01 * net.support.largest:
            unit = float(net.support.unit)
            net.respan(unit or reward, min(4 * needed, most) if unit else most)

    def value_scale(self, model: Model, window: Window, errors: Tensor) -> float:
        """Before any reward is found the returns have no spread, and any step would look huge."""
        unit = float(cast(LearnedModel, model.net).support.unit)
        return max(super().value_scale(model, window, errors), unit)

    def forward(self, model: Model, batch: Samples) -> Forward:
        net, length = cast(LearnedModel, model.net), self.rows_per_sample
        target, first = Unrolled.of(batch, length), {k: v[::length] for k, v in batch.items()}
        latents, features = [net.represent(first["observations"])], []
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
        if consistency := self.config.muzero.consistency:
            later = _by_step(batch["observations"], length)[1:]
            distance = _distance(net, torch.cat(latents[1:]), later.flatten(0, 1))
            terms["consistency"] = consistency * mean(distance, target.is_real[1:])
        with torch.no_grad():
            rows = len(first["values"])
            prediction = Prediction.of([logits[:rows]], net.support(values[:rows]), first)
        return Forward(prediction, first, {f"loss_{name}": term for name, term in terms.items()})


def _distance(net: LearnedModel, latents: Tensor, observations: Tensor) -> Tensor:
    """The distance of predicted latent states from those of the real ones (Ye et al., 2021)."""
    with torch.no_grad():
        seen = net.represent(observations).flatten(1)
    return 1 - F.cosine_similarity(net.projection(latents).flatten(1), seen)
