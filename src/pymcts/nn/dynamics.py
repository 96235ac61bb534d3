"""MuZero's three nets: representation, dynamics and prediction (Schrittwieser et al., 2020).

A latent state is a vector, or else planes if the observation is a board or a picture.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pymcts.nn.networks import Residual
from pymcts.nn.spec import NetConfig, Sizes

BINS = 41
TURNS = 3
"""What may follow a step: the other seat moves, the game is over, or the same seat moves again."""

_FEWEST_CELLS = 17  # A smaller board is faster as a vector.
_LONGEST_SIDE = 19  # A picture is halved until it is no larger.


class Support(nn.Module):
    """A number as a distribution over bins, which widen with their distance from 0.

    So one loss serves rewards of any size: cross-entropy against the two bins round the target.
    """

    places: Tensor
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("places", torch.linspace(-1, 1, BINS))
        self.register_buffer("unit", torch.ones(()))

    def span(self, unit: float, largest: float) -> None:
        """Makes the bins about equal within `unit` of 0, and reach from -largest to largest.

        With a unit of 0, for a game whose rewards have yet to be met, every bin stands for 0.
        """
        self.unit.fill_(unit)
        reach = math.sqrt(largest / unit + 1) - 1 if unit else 1
        self.places.copy_(torch.linspace(-1, 1, BINS) * reach)

    @property
    def largest(self) -> float:
        return float(self._unsquashed(self.places[-1]))

    def forward(self, logits: Tensor) -> Tensor:
        return self._unsquashed(logits.softmax(-1) @ self.places)

    def _unsquashed(self, place: Tensor) -> Tensor:
        return place * (place.abs() + 2) * self.unit

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The cross-entropy for each target, against the two bins that it lies between."""
        squashed = ((targets.abs() / self.unit.clamp(min=1e-30) + 1).sqrt() - 1).copysign(targets)
        place = (((squashed / self.places[-1]).clamp(-1, 1) + 1) * (BINS // 2)).unsqueeze(-1)
        below = place.floor().clamp(max=BINS - 2)
        both = logits.log_softmax(-1).gather(-1, torch.cat([below, below + 1], -1).long())
        return -torch.lerp(both[..., :1], both[..., 1:], place - below).squeeze(-1)


class LearnedModel(nn.Module):
    """Called like any other net, it gives the prediction for an observation."""

    def __init__(self, config: NetConfig, sizes: Sizes) -> None:
        super().__init__()
        self.actions = sizes.actions
        self.support = Support()
        is_board = len(sizes.inputs) == 3 and math.prod(sizes.inputs[1:]) >= _FEWEST_CELLS
        layers = _Planes(config, sizes) if is_board else _Vectors(config, sizes)
        self.latent_shape = layers.shape
        self.representation = nn.Sequential(*layers.stem(), *layers.blocks(), layers.square())
        self.action = layers.action()
        self.dynamics = nn.Sequential(nn.ReLU(inplace=True), *layers.blocks())
        self.change = layers.square()
        self.outcome = layers.head(BINS + TURNS, is_deep=False)
        self.prediction = layers.head(sizes.actions + BINS, is_deep=True)
        self.projection = layers.square()

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        logits, values = self.predict(self.represent(observations))
        return logits, self.support(values).unsqueeze(1)

    @torch.no_grad()
    def respan(self, unit: float, largest: float) -> None:
        """Gives the support other bins, and zeroes the weights that predicted the old ones."""
        self.support.span(unit, largest)
        for head, rows in (self.outcome, slice(BINS)), (self.prediction, slice(-BINS, None)):
            *_, last = head.children()
            for weights in last.parameters():
                weights[rows] = 0

    def represent(self, observations: Tensor) -> Tensor:
        return F.layer_norm(self.representation(observations), self.latent_shape)

    def step(self, latents: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next latent states, and the features that `judge` reads."""
        features = self.dynamics(self.action(latents, actions))
        return F.layer_norm(latents + self.change(features), self.latent_shape), features

    def judge(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of a step's reward, and of its turn."""
        logits = self.outcome(features)
        return logits[:, :BINS], logits[:, BINS:]

    def predict(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the policy, and of the value."""
        logits = self.prediction(latents)
        return logits[:, : self.actions], logits[:, self.actions :]


class _Vectors:
    """Makes the layers for a latent vector of `hidden` numbers."""

    def __init__(self, config: NetConfig, sizes: Sizes) -> None:
        self._config, self._sizes = config, sizes
        self.shape: tuple[int, ...] = (config.hidden,)

    def stem(self) -> list[nn.Module]:
        first = nn.Linear(math.prod(self._sizes.inputs), self.shape[0])
        return [nn.Flatten(), first, nn.ReLU(inplace=True)]

    def square(self) -> nn.Module:
        return nn.Linear(self.shape[0], self.shape[0])

    def blocks(self) -> list[nn.Module]:
        count = self._config.blocks
        return [Residual(self.square(), nn.ReLU(inplace=True), self.square()) for _ in range(count)]

    def action(self) -> nn.Module:
        return _WithAction(self.square(), nn.Embedding(self._sizes.actions, self.shape[0]))

    def head(self, outputs: int, is_deep: bool) -> nn.Module:
        hidden = [self.square(), nn.ReLU(inplace=True)] if is_deep else []
        return nn.Sequential(*hidden, _zeroed_linear(self.shape[0], outputs))


class _Planes(_Vectors):
    """Makes the layers for `channels` latent planes."""

    def __init__(self, config: NetConfig, sizes: Sizes) -> None:
        super().__init__(config, sizes)
        self._halvings = max(math.ceil(math.log2(max(sizes.inputs[1:]) / _LONGEST_SIDE)), 0)
        self.shape = config.channels, *(-(-side >> self._halvings) for side in sizes.inputs[1:])

    def stem(self) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for number in range(max(self._halvings, 1)):
            inputs = self.shape[0] if number else self._sizes.inputs[0]
            layer = nn.Conv2d(inputs, self.shape[0], 3, 2 if self._halvings else 1, padding=1)
            layers += layer, nn.ReLU(inplace=True)
        return layers

    def square(self) -> nn.Module:
        return nn.Conv2d(self.shape[0], self.shape[0], 3, padding=1)

    def action(self) -> nn.Module:
        return _WithActionPlane(self.shape, self._sizes.actions)

    def head(self, outputs: int, is_deep: bool) -> nn.Module:
        planes, hidden = self._config.head_channels, self._config.hidden
        return nn.Sequential(
            nn.Conv2d(self.shape[0], planes, 1),
            nn.Flatten(),
            nn.Linear(planes * math.prod(self.shape[1:]), hidden),
            nn.ReLU(inplace=True),
            _zeroed_linear(hidden, outputs),
        )


class _WithAction(nn.Module):
    def __init__(self, layer: nn.Module, embedding: nn.Embedding) -> None:
        super().__init__()
        self.layer, self.embedding = layer, embedding

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        features: Tensor = self.layer(latents) + self.embedding(actions)
        return features


class _WithActionPlane(nn.Module):
    """Each action has a learned plane. It starts as the action's cell or column, if it has one."""

    def __init__(self, shape: tuple[int, ...], actions: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.layer = nn.Conv2d(channels + 1, channels, 3, padding=1)
        self.embedding = nn.Embedding(actions, height * width)
        with torch.no_grad():
            if actions == width:
                self.embedding.weight.copy_(torch.eye(width).repeat(1, height) * height)
            elif actions - height * width in (0, 1):
                self.embedding.weight.copy_(torch.eye(actions, height * width) * height)

    def forward(self, latents: Tensor, actions: Tensor) -> Tensor:
        plane = self.embedding(actions).view(-1, 1, *latents.shape[2:])
        features: Tensor = self.layer(torch.cat([latents, plane], 1))
        return features


def _zeroed_linear(inputs: int, outputs: int) -> nn.Linear:
    """A head's last layer. With zeros, an untrained model predicts 0 and favours no action."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
