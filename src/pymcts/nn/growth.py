"""Carries a trained built-in net to a larger net, or to a board of another size.

The larger net computes the same function. The old units take the first places of each layer, and
ignore the new ones. The new units keep their random weights, so that they can begin to learn. New
blocks start as the identity (Net2Net; Chen et al., 2016).
"""

from itertools import pairwise

import torch
from torch import Tensor

from pymcts.games import Game
from pymcts.games.gomoku import as_seen_by
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model
from pymcts.nn.networks import Pooled, Residual, layers_of
from pymcts.nn.spec import ModelSpec, NetConfig
from pymcts.nn.ties import GROUP

_SIZES = ("blocks", "channels", "head_channels", "hidden")


def on_board_of(game: Game, model: Model) -> Model | None:
    """The same weights as a model of `game`, or None if they do not fit its board.

    The game must have as many planes, values and actions off the board as the model's own.
    """
    old = model.spec
    if not _fits_any_board(old) or as_seen_by(game, old.game) is not game:
        return None
    new = ModelSpec.of(game, describe_game(game), net=old.net)
    if not _fits_any_board(new) or _apart_from_size(new) != _apart_from_size(old):
        return None
    moved = Model(new.model_copy(update={"planes": old.planes}))
    moved.load_state_dict(model.state_dict())
    return moved.eval()


def _fits_any_board(spec: ModelSpec) -> bool:
    """Whether all cells share all the weights, those of the heads too."""
    net = spec.net
    if net is None or spec.algorithm == "muzero" or spec.slap or len(spec.observation_shape) != 3:
        return False
    is_spatial = net.policy_head in ("cells", "columns") and net.value_head == "pooled"
    return net.kind == "residual" and is_spatial


def _apart_from_size(spec: ModelSpec) -> tuple[int, int, int]:
    """The planes, the values, and the actions that are no cell or column, such as a pass."""
    planes, height, width = spec.observation_shape
    on_board = width if spec.net and spec.net.policy_head == "columns" else height * width
    return planes, spec.value_size, spec.num_actions - on_board


def can_grow(old: ModelSpec, new: ModelSpec) -> bool:
    """Whether `new` is the same kind of net, on the same input, and in no way smaller."""
    if (
        old.net is None
        or new.net is None
        or old.net.kind != "residual"
        or old.algorithm == "muzero"
    ):
        return False
    free = {*_SIZES, "dropout", "extra_layer", "symmetry"}
    return (
        (old.slap, old.planes) == (new.slap, new.planes)
        and old.net.model_dump(exclude=free) == new.net.model_dump(exclude=free)
        and all(getattr(old.net, size) <= getattr(new.net, size) for size in _SIZES)
        and keeps_ties(old.net, new.net)
    )


def keeps_ties(old: NetConfig | None, new: NetConfig | None) -> bool:
    """Whether the weights of `old`, grown into `new`, are equal wherever `new` ties them."""
    if new is None or new.symmetry is None:
        return True
    if old is None or old.symmetry not in (new.symmetry, "square"):
        return False
    widths = [(old.channels, new.channels)]
    if new.value_head == "pooled":
        widths.append((old.hidden, new.hidden))
    return all(before % GROUP == 0 or before // GROUP == after // GROUP for before, after in widths)


@torch.no_grad()
def grow(old: Model, new: Model) -> None:
    """Changes the untrained `new`, for which `can_grow` must hold, to give the outputs of `old`."""
    added = _blocks(new)[len(_blocks(old)) :]
    for block in added:
        for weight in layers_of(block)[-1].parameters():
            weight.zero_()

    in_added = {layer for block in added for layer in layers_of(block)}
    kept = [layer for layer in layers_of(new) if layer not in in_added]
    after_pooling = {layer for pool, layer in pairwise(new.modules()) if isinstance(pool, Pooled)}
    for source, layer in zip(layers_of(old), kept, strict=True):
        for name, small in source.state_dict().items():
            large = layer.state_dict()[name]
            if layer in after_pooling and name == "weight":  # Its inputs are means, then maxima.
                small, large = small.unflatten(1, (2, -1)), large.unflatten(1, (2, -1))
            _embed(small, large)


def _embed(small: Tensor, large: Tensor) -> None:
    """Copies `small` into a corner of `large`. The old outputs (axis 0) ignore the new inputs."""
    corner = tuple(slice(size) for size in small.shape)
    large[corner[:1]] = 0
    large[corner] = small


def _blocks(model: Model) -> list[Residual]:
    return [each for each in model.modules() if isinstance(each, Residual)]
