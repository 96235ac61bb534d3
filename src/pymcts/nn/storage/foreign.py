"""Turns the weights of AlphaZero_Gomoku and slap into ordinary models."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pymcts.errors import Error, FileError
from pymcts.games import make_game
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.tensors import load_weights, unwrapped
from pymcts.nn.symmetry import Symmetries

Weights = dict[str, Tensor]

_THEANO_LAYERS = (
    "conv1",
    "conv2",
    "conv3",
    "act_conv1",
    "act_fc1",
    "val_conv1",
    "val_fc1",
    "val_fc2",
)
_NORM = "weight", "bias", "running_mean", "running_var", "num_batches_tracked"


@dataclass(frozen=True)
class SlapSettings:
    """What a file of slap's does not record. None means that the user has not stated it."""

    use_slap: bool | None = None
    planes: str | None = None
    blocks: int | None = None
    extra_layer: bool | None = None


# The three files in slap's weights/ folder, by the start of their SHA-256.
SHIPPED_BY_SLAP = {
    "40a350232044aa12": SlapSettings(use_slap=False),  # n0
    "3ce61e7b7076d9e9": SlapSettings(use_slap=False, planes="centred"),  # nc0
    "b1d3356bfb62f122": SlapSettings(use_slap=True),  # s0
}


def is_foreign_net(content: Weights | list[Any]) -> bool:
    """Whether a file holds Theano's list of arrays, or tensors under the two projects' names."""
    return isinstance(content, list) or any(re.search(r"(act|val)_fc1\.", key) for key in content)


def foreign_model(
    content: Weights | list[Any], path: Path, settings: SlapSettings | None = None
) -> Model:
    """`content` was read from `path`. With `settings`, only a net of slap's is accepted."""
    if isinstance(content, dict):
        content = _without_prefix(unwrapped(content))
    try:
        if isinstance(content, dict) and "act_fc2.weight" in content:
            return _from_slap(content, path, settings or SlapSettings())
        if settings is not None:
            raise FileError(f"{path} is not one of slap's files")
        if isinstance(content, list):
            return model_from_theano(content, str(path))
        return _model(content, str(path), "flipped", net={"kind": "plain"})
    except FileError:
        raise
    except (LookupError, ValueError, TypeError, RuntimeError, ArithmeticError, Error) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FileError(f"{path} holds no net of AlphaZero_Gomoku or slap: {reason}") from error


def model_from_theano(arrays: Sequence[Any], name: str) -> Model:
    """Theano convolves where torch correlates, and its dense layers are transposed."""
    keys = [f"{layer}.{part}" for layer in _THEANO_LAYERS for part in ("weight", "bias")]
    weights = {}
    for key, array in zip(keys, arrays, strict=True):
        turned = array[:, :, ::-1, ::-1] if array.ndim == 4 else array.T
        with np.errstate(all="ignore"):  # What is not finite is refused below.
            weights[key] = torch.from_numpy(np.array(turned, np.float32, order="C"))
    return _model(weights, name, "flipped", net={"kind": "plain"})


def _without_prefix(weights: Weights) -> Weights:
    """A net that was saved as an attribute of another module has that name before every key."""
    first = next((key for key in weights if key.endswith("val_fc1.weight")), "")
    prefix = first.removesuffix("val_fc1.weight")
    if not all(key.startswith(prefix) for key in weights):
        return weights
    return {key.removeprefix(prefix): tensor for key, tensor in weights.items()}


def _from_slap(weights: Weights, path: Path, stated: SlapSettings) -> Model:
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    shipped = SHIPPED_BY_SLAP.get(digest, SlapSettings())
    use_slap = shipped.use_slap if stated.use_slap is None else stated.use_slap
    planes = stated.planes or shipped.planes
    lacks_planes = planes is None and weights["conv1.weight"].shape[1] == 8
    if use_slap is None or lacks_planes:
        arguments = "use_slap=..., cc_fn=..." if lacks_planes else "use_slap=..."
        raise FileError(
            f"{path} is a net of slap's, whose files do not record how a board is preprocessed. "
            f"State that in pymcts.compat.alphazero_gomoku.load_slap_model(path, {arguments}), as "
            "in training; pymcts.nn.save_model then writes a file that any command can use"
        )
    extra_layer = stated.extra_layer
    if extra_layer is None:
        extra_layer = _has_been_trained(weights["act_fc2.weight"])
    if not extra_layer:
        weights = {key: value for key, value in weights.items() if not key.startswith("act_fc2.")}
    net: dict[str, Any] = {"kind": "plain", "extra_layer": extra_layer}
    if "ResBlock.bn.weight" in weights:
        if extra_layer:
            raise ValueError("a residual net with extra_act_fc has no counterpart here")
        blocks = _counted_blocks(weights) if stated.blocks is None else stated.blocks
        if not 1 <= blocks <= 128:
            raise ValueError("its depth is unknown: give load_slap_model its num_ResBlock")
        net = {"blocks": blocks, "channels": 256, "head_channels": 2, "hidden": 256}
        weights = _as_residual_net(weights, blocks)
    slap = "replace" if use_slap else None
    return _model(weights, str(path), "slap", net=net, slap=slap, planes=planes)


def _has_been_trained(dense: Tensor) -> bool:
    """slap saves its extra layer even when unused. It is then still uniform, as torch made it."""
    dense, bound = dense.float(), 1 / math.sqrt(dense.shape[1])
    return not (dense.abs().max() <= bound * 1.0001 and dense.std() > 0.8 * bound / math.sqrt(3))


def _counted_blocks(weights: Weights) -> int:
    """slap repeats one block, whose batch norm counts two batches each time. 0 if unknown."""
    steps = int(weights.get("bn1.num_batches_tracked", 0))
    passes = int(weights.get("ResBlock.bn.num_batches_tracked", 0))
    return passes // (2 * steps) if steps and passes % (2 * steps) == 0 else 0


def _as_residual_net(weights: Weights, blocks: int) -> Weights:
    """Under the names of `ResidualNet`, with the shared block written out for each repetition."""
    layers = {"tower.0": "conv1", "policy.5": "act_fc1", "value.5": "val_fc1", "value.8": "val_fc2"}
    layers |= {"policy.0": "act_conv1", "value.0": "val_conv1"}
    norms = {"tower.1": "bn1", "policy.1": "act_bn", "value.1": "val_bn"}
    for block in range(3, 3 + blocks):
        for at, convolution in ((0, "ResBlock.conv1"), (3, "ResBlock.conv2")):
            layers[f"tower.{block}.layers.{at}"] = convolution
            norms[f"tower.{block}.layers.{at + 1}"] = "ResBlock.bn"
    ours = {f"{new}.weight": weights[f"{old}.weight"] for new, old in layers.items()}
    for new, old in norms.items():
        ours |= {f"{new}.{part}": weights[f"{old}.{part}"] for part in _NORM}
    for new in ("policy.5", "value.5", "value.8"):
        ours[f"{new}.bias"] = weights[f"{layers[new]}.bias"]
    for head in ("policy", "value"):  # Here, a convolution before a batch norm has no bias.
        mean = f"{head}.1.running_mean"
        ours[mean] = ours[mean] - weights[layers[f"{head}.0"] + ".bias"]
    # Both heads have two channels here. The value head's second is a copy that nothing reads.
    for key in ("value.0.weight", *(f"value.1.{part}" for part in _NORM[:-1])):
        ours[key] = torch.cat([ours[key]] * 2)
    dense = ours["value.5.weight"]
    ours["value.5.weight"] = torch.cat([dense, torch.zeros_like(dense)], 1)
    return ours


def _model(weights: Mapping[str, Tensor], name: str, layout: str, **options: Any) -> Model:
    cells = len(weights["act_fc1.bias" if "act_fc1.bias" in weights else "policy.5.bias"])
    if (size := math.isqrt(cells)) ** 2 != cells:
        raise ValueError(f"its {cells} outputs are no square board (nor is use_slap='add' read)")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("some of its weights are not finite numbers")
    game = make_game(f"gomoku:size={size},connect=1,planes={layout}")
    # How many stones win is not in the file, and makes no difference to the net's shape.
    spec = ModelSpec.of(game, describe_game(game).replace("connect=1,", ""), **options)
    symmetries = Symmetries.of(game)
    with torch.device("meta"):  # So that loading draws nothing from torch's generator.
        model = Model(spec, None, symmetries)
    load_weights(model.net, {k: v.clone() for k, v in weights.items()}, name, assign=True)
    return model.eval()
