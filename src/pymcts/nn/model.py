"""A network together with the preprocessing that it was trained with."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from pymcts._support.code import load_callable
from pymcts.errors import EvaluatorError
from pymcts.games import Game
from pymcts.games.environment import is_general_environment
from pymcts.games.game import require_observe
from pymcts.games.native import core_game
from pymcts.games.registry import describe_game
from pymcts.nn.dynamics import LearnedModel
from pymcts.nn.networks import build_net, weight_ties
from pymcts.nn.spec import NEW_NET, ExtraPlanes, ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.search.replies import split_reply

Pair = tuple[Tensor, Tensor]

torch.fx.wrap("tensor_pair")  # so that a user can trace a model


class Model(nn.Module):
    """Maps raw observations to `(logits, values)`. `net` is the network inside."""

    def __init__(
        self, spec: ModelSpec, net: nn.Module | None = None, symmetries: Symmetries | None = None
    ) -> None:
        super().__init__()
        if spec.slap and (symmetries is None or symmetries.count < 2):
            raise ValueError(f"SLAP needs symmetries, and {spec.game} declares none")
        if net is None:
            if spec.net is None:
                raise ValueError("this model has its owner's architecture: pass that module")
            build = LearnedModel if spec.algorithm == "muzero" else build_net
            net = build(spec.net, spec.net_sizes())
        self.spec = spec
        self.net = net
        self.symmetries = symmetries if spec.slap else None
        self.canonical = spec.slap == "replace"  # Tells the search to share symmetric positions.

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        views, values = self.views(observations)
        return views[0] if len(views) == 1 else torch.stack(views).logsumexp(0), values

    def views(self, observations: Tensor) -> tuple[list[Tensor], Tensor]:
        """A list of logits for the position as it was given, and the values.

        The list has two entries with SLAP's 'add': one from the position itself, and one from its
        canonical form, turned back.
        """
        if self.symmetries is None:
            logits, values = self._infer(observations)
            return [logits], values
        canonical, turns = self.symmetries.canonical(observations)
        if self.spec.slap == "replace":
            logits, values = self._infer(canonical)
            return [self.symmetries.restore(logits, turns)], values
        axis, actions = self.spec.stack_axis + 1, self.spec.num_actions
        gap = torch.zeros_like(observations.narrow(axis, 0, 1))
        logits, values = self._infer(torch.cat([observations, gap, canonical], axis))
        return [logits[:, :actions], self.symmetries.restore(logits[:, actions:], turns)], values

    def for_canonical_input(self) -> "Model":
        """The same net without SLAP's 'replace' step, for observations that are canonical."""
        if not self.canonical:
            return self
        bare = Model(self.spec.model_copy(update={"slap": None}), self.net)
        bare.canonical = True
        return bare

    def with_net(self, net: nn.Module) -> "Model":
        """The same preprocessing round another net."""
        return Model(self.spec, net, copy.deepcopy(self.symmetries))

    def outputs(self, observations: Tensor) -> Any:
        """All that the net returns, without SLAP's step."""
        if self.spec.planes:
            observations = with_extra_planes(observations, self.spec.planes)
        if self.spec.net is None:
            observations = observations.to(input_dtype(self.net))
        return self.net(observations)

    def _infer(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        logits, values = tensor_pair(self.outputs(observations))
        if self.spec.value_units is None:
            return logits, values
        scale, shift = self.spec.value_units
        return logits, values.float() * scale + shift


def make_model(game: Game, **settings: Any) -> Model:
    """An untrained built-in net for `game`. `settings` are the keys of a run's `[net]` table.

    Its first weights come from torch's global generator, as any module's do.
    """
    core_game(game)  # refuses what is no sound game
    require_observe(game)
    discount = float(game.discount) if is_general_environment(game) else None
    spec = ModelSpec.of(game, describe_game(game), net=dict(NEW_NET) | settings, discount=discount)
    model = Model(spec)
    for tie in weight_ties(model.net, spec.net):
        tie.make_equal()
        tie.weights.register_hook(tie.shared)  # type: ignore[no-untyped-call]
    return model


def make_net(reference: str, game: Game | None) -> nn.Module:
    """An instance of the class in FILE.py:CLASS. It gets the game if it has a parameter `game`."""
    make = load_callable(reference, "net.py:Net")
    parameters = inspect.signature(make).parameters
    arguments = {"game": game} if "game" in parameters and game is not None else {}
    try:
        inspect.signature(make).bind(**arguments)
    except TypeError as error:
        hint = "give --game" if "game" in parameters and not game else "only `game` can be passed"
        raise ValueError(f"{reference} is {error}; {hint}") from None
    net = make(**arguments)
    if not isinstance(net, nn.Module):
        raise TypeError(f"{reference} must make an nn.Module, not this {type(net).__name__}")
    return net


def input_dtype(net: nn.Module) -> torch.dtype:
    """The type in which a net takes observations: that of its first floating-point weights."""
    return next((w.dtype for w in net.parameters() if w.is_floating_point()), torch.float32)


def tensor_pair(output: object) -> Pair:
    """The logits and the values. A module may return more, such as an auxiliary head."""
    logits, values = split_reply("the module", output)
    if not (isinstance(logits, Tensor) and isinstance(values, Tensor)):
        raise EvaluatorError(
            "the module must return the pair (logits, values) as tensors, "
            f"not as {type(logits).__name__} and {type(values).__name__}"
        )
    return logits, values


@torch.fx.wrap
def with_extra_planes(planes: Tensor, kind: ExtraPlanes) -> Tensor:
    """Adds slap's four planes, made from the mover's stones (plane 0) and the opponent's.

    [batch, P, H, W] becomes [batch, P + 4, H, W].
    """
    own, opponent = planes[:, 0], planes[:, 1]
    _, height, width = own.shape
    down = torch.linspace(-1, 1, height, device=planes.device).to(planes)[:, None].expand_as(own)
    across = torch.linspace(-1, 1, width, device=planes.device).to(planes).expand_as(own)
    if kind == "centred":
        extra = torch.stack([own, opponent, down, across], 1)
    else:
        extra = torch.stack([own * down, own * across, opponent * down, opponent * across], 1)
    if kind != "position":
        stones = (own + opponent != 0).to(planes.dtype)
        extra = extra.gather(2, _centring(stones.amax(2))[:, None, :, None].expand_as(extra))
        extra = extra.gather(3, _centring(stones.amax(1))[:, None, None, :].expand_as(extra))
    return torch.cat([planes, extra], 1)


def _centring(occupied: Tensor) -> Tensor:
    """The cyclic order of lines that leaves equal margins round the occupied ones: [batch, N]."""
    lines = occupied.shape[1]
    excess = occupied.flip(1).argmax(1) - occupied.argmax(1)
    shift = excess.div(2, rounding_mode="floor")  # exported to ONNX, `//` rounds towards zero
    return (torch.arange(lines, device=occupied.device) - shift[:, None]) % lines
