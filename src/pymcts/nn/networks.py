"""The built-in policy-value networks, sized from a game."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pymcts.nn.spec import NetConfig, Sizes
from pymcts.nn.ties import Tie, TiedLayer, ties


def build_net(config: NetConfig, sizes: Sizes) -> nn.Module:
    if len(sizes.inputs) == 3:
        return (PlainNet if config.kind == "plain" else ResidualNet)(config, sizes)
    if (config.kind, config.policy_head) != ("residual", "dense"):
        raise ValueError(
            f"this net needs observations of shape [planes, height, width], not {sizes.inputs}"
        )
    return DenseNet(config, sizes)


def value_layer(net: nn.Module) -> nn.Linear:
    """The last linear layer of a built-in net's value head."""
    *_, layer = (each for each in net.modules() if isinstance(each, nn.Linear))
    return layer


def unnormalised_block_ends(net: nn.Module) -> list[Tensor]:
    """The last weights of each block, if `net` is the built-in tower without batch norm."""
    if not isinstance(net, ResidualNet):
        return []
    ends = (each.layers[-1] for each in net.tower if isinstance(each, Residual))
    return [layer.weight for layer in ends if isinstance(layer, nn.Conv2d)]


def weight_ties(net: nn.Module, config: NetConfig | None) -> list[Tie]:
    """The ties that make a built-in residual net symmetric. `dense` and `moves` have none."""
    if config is None or config.symmetry is None or not isinstance(net, ResidualNet):
        return []
    stem, *tower = layers_of(net.tower)
    layers = [TiedLayer(stem, outputs=True)]
    layers += (TiedLayer(each, inputs=1, outputs=True) for each in tower)
    if isinstance(net.policy, SpatialPolicy):
        layers += (TiedLayer(each, inputs=1) for each in layers_of(net.policy))
    if any(isinstance(each, Pooled) for each in net.value.modules()):
        hidden, last = layers_of(net.value)
        layers += TiedLayer(hidden, inputs=2, outputs=True), TiedLayer(last, inputs=1)
    return list(ties(layers, config.symmetry))


def layers_of(module: nn.Module) -> list[nn.Module]:
    """The layers of a built-in net that have weights, in order."""
    kinds = nn.Conv2d, nn.BatchNorm2d, nn.Linear
    return [each for each in module.modules() if isinstance(each, kinds)]


class ResidualNet(nn.Module):
    """AlphaZero's tower. Its heads are small, or on a CPU they would cost as much as it does."""

    def __init__(self, config: NetConfig, sizes: Sizes) -> None:
        super().__init__()
        width = config.channels
        self.tower = nn.Sequential(
            *_convolution(config, sizes.inputs[0], width, config.stem),
            nn.ReLU(inplace=True),
            *(_block(config) for _ in range(config.blocks)),
        )
        self.policy = _policy_head(config, sizes)
        self.value = _value_head(config, sizes)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        features = self.tower(planes)
        return self.policy(features), self.value(features)


class DenseNet(nn.Module):
    """A residual net of linear layers, `hidden` wide, for observations that are no board."""

    def __init__(self, config: NetConfig, sizes: Sizes) -> None:
        super().__init__()
        width = config.hidden
        self.tower = nn.Sequential(
            nn.Flatten(),
            nn.Linear(math.prod(sizes.inputs), width),
            nn.ReLU(inplace=True),
            *(
                Residual(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, width))
                for _ in range(config.blocks)
            ),
            nn.Dropout(config.dropout),
        )
        self.policy = nn.Linear(width, sizes.actions)
        self.value = nn.Sequential(nn.Linear(width, sizes.values), Bounded(sizes.value_range))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        features = self.tower(observations)
        return self.policy(features), self.value(features)


class PlainNet(nn.Module):
    """The net of AlphaZero_Gomoku and slap, under their layer names."""

    def __init__(self, config: NetConfig, sizes: Sizes) -> None:
        super().__init__()
        planes, height, width = sizes.inputs
        self.conv1 = nn.Conv2d(planes, 32, 3, padding=1)
        self.conv2 = nn.Conv2d(32, 64, 3, padding=1)
        self.conv3 = nn.Conv2d(64, 128, 3, padding=1)
        self.act_conv1 = nn.Conv2d(128, 4, 1)
        self.act_fc1 = nn.Linear(4 * height * width, sizes.actions)
        self.act_fc2 = nn.Linear(sizes.actions, sizes.actions) if config.extra_layer else None
        self.val_conv1 = nn.Conv2d(128, 2, 1)
        self.val_fc1 = nn.Linear(2 * height * width, 64)
        self.val_fc2 = nn.Linear(64, sizes.values)
        self.dropout = nn.Dropout(config.dropout)
        self.bounded = Bounded(sizes.value_range)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        features = self.conv3(self.conv2(self.conv1(planes).relu_()).relu_()).relu_()
        logits = self.act_fc1(self.dropout(self.act_conv1(features).relu_().flatten(1)))
        if self.act_fc2 is not None:
            logits = self.act_fc2(self.dropout(logits.relu()))
        hidden = self.val_fc1(self.dropout(self.val_conv1(features).relu_().flatten(1))).relu_()
        return logits, self.bounded(self.val_fc2(self.dropout(hidden)))


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.layers(features).add_(features), inplace=True)


class Bounded(nn.Module):
    """Squashes values into the game's range, if it has one."""

    def __init__(self, value_range: tuple[float, float] | None) -> None:
        super().__init__()
        self.value_range = value_range

    def forward(self, values: Tensor) -> Tensor:
        if self.value_range is None:
            return values
        low, high = self.value_range
        return values.tanh() * ((high - low) / 2) + (high + low) / 2


class SpatialPolicy(nn.Module):
    """A logit for each cell or column, from shared weights. Later actions (a pass) are pooled."""

    def __init__(self, channels: int, sizes: Sizes, by_column: bool) -> None:
        super().__init__()
        _, height, width = sizes.inputs
        others = sizes.actions - (width if by_column else height * width)
        if others < 0:
            unit = "column" if by_column else "cell"
            raise ValueError(f"net.policy_head: the game has no action for each {unit}")
        self.by_column = by_column
        self.cells = nn.Conv2d(channels, 1, 1)
        self.others = nn.Linear(channels, others) if others else None

    def forward(self, features: Tensor) -> Tensor:
        cells: Tensor = self.cells(features)
        logits = (cells.sum(2) if self.by_column else cells).flatten(1)
        if self.others is None:
            return logits
        return torch.cat([logits, self.others(features.mean((2, 3)))], 1)


class MovePolicy(nn.Module):
    """A move's logit is a term from its origin plus one from its target, by weights that all moves
    of its kind share. Actions off the board are pooled."""

    sources: Tensor

    def __init__(self, channels: int, sizes: Sizes) -> None:
        super().__init__()
        planes, others, sources = sizes.move_sources()
        self.cells = nn.Conv2d(channels, planes, 1)
        self.others = nn.Linear(channels, others) if others else None
        self.register_buffer("sources", torch.from_numpy(sources), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        terms: Tensor = self.cells(features).flatten(1)
        if self.others is not None:
            terms = torch.cat([terms, self.others(features.mean((2, 3)))], 1)
        return terms[:, self.sources].sum(1)


class Pooled(nn.Module):
    """Each channel's mean and maximum over the board."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)


def _convolution(config: NetConfig, inputs: int, outputs: int, size: int = 3) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=not config.batch_norm)
    if config.batch_norm:
        return [layer, nn.BatchNorm2d(outputs)]
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return [layer]


def _block(config: NetConfig) -> Residual:
    first, second = (_convolution(config, config.channels, config.channels) for _ in range(2))
    if not config.batch_norm:
        # The block starts as the identity, so a tower of any depth starts with features of the
        # same size (Fixup; Zhang et al., 2019).
        nn.init.zeros_(second[0].get_parameter("weight"))
    return Residual(*first, nn.ReLU(inplace=True), *second)


def _flattened(config: NetConfig, sizes: Sizes, outputs: int) -> list[nn.Module]:
    return [
        *_convolution(config, config.channels, config.head_channels, 1),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Dropout(config.dropout),
        nn.Linear(config.head_channels * math.prod(sizes.inputs[1:]), outputs),
    ]


def _policy_head(config: NetConfig, sizes: Sizes) -> nn.Module:
    if config.policy_head == "dense":
        return nn.Sequential(*_flattened(config, sizes, sizes.actions))
    if config.policy_head == "moves":
        return MovePolicy(config.channels, sizes)
    return SpatialPolicy(config.channels, sizes, by_column=config.policy_head == "columns")


def _value_head(config: NetConfig, sizes: Sizes) -> nn.Module:
    if config.value_head == "dense":
        first = _flattened(config, sizes, config.hidden)
    else:
        first = [Pooled(), nn.Linear(2 * config.channels, config.hidden)]
    return nn.Sequential(
        *first,
        nn.ReLU(inplace=True),
        nn.Dropout(config.dropout),
        nn.Linear(config.hidden, sizes.values),
        Bounded(sizes.value_range),
    )
