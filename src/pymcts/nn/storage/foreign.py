"""Turns the weights of AlphaZero_Gomoku and slap into ordinary models."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pymcts._support.advice import advice
from pymcts.errors import Error, FileError
from pymcts.games import make_game
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.storage.container import load_weights, unwrapped
from pymcts.nn.symmetry import Symmetries

log = logging.getLogger(__name__)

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
    """What a file of slap's does not record, under slap's names. None leaves it to be inferred."""

    use_slap: bool | None = None
    planes: str | None = None
    num_ResBlock: int | None = None  # noqa: N815
    extra_act_fc: bool | None = None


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
            return _from_slap(content, path, settings)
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


def _from_slap(weights: Weights, path: Path, given: SlapSettings | None) -> Model:
    inferred = _infer(weights, path)
    stated = {each.name: getattr(given, each.name, None) for each in fields(SlapSettings)}
    settings = replace(inferred, **{k: v for k, v in stated.items() if v is not None})
    net: dict[str, Any] = {"kind": "plain", "extra_layer": bool(settings.extra_act_fc)}
    if not settings.extra_act_fc:
        weights = {key: value for key, value in weights.items() if not key.startswith("act_fc2.")}
    if "ResBlock.bn.weight" in weights:
        if settings.extra_act_fc:
            raise ValueError("a residual net with extra_act_fc has no counterpart here")
        if not 1 <= (blocks := settings.num_ResBlock or 0) <= 128:
            how = advice(
                python="give load_slap_model its num_ResBlock",
                command="docs/migration.md shows how to convert it",
            )
            raise ValueError(f"its depth is unknown: {how}")
        net = {"blocks": blocks, "channels": 256, "head_channels": 2, "hidden": 256}
        weights = _as_residual_net(weights, blocks)
    slap = "replace" if settings.use_slap else None
    model = _model(weights, str(path), "slap", net=net, slap=slap, planes=settings.planes)
    if given is None:
        log.warning(
            "slap's files do not record their settings. %s is taken to have use_slap=%r, "
            "cc_fn=%s, num_ResBlock=%d and extra_act_fc=%s; %s.",
            path.name,
            slap or False,
            "cc_state" if settings.planes else None,
            net.get("blocks", 0),
            settings.extra_act_fc,
            advice(
                python="pymcts.compat.alphazero_gomoku.load_slap_model takes others",
                command="docs/migration.md shows how to convert it with others",
            ),
        )
    return model


def _infer(weights: Weights, path: Path) -> SlapSettings:
    # The layer is always saved. If it was not used, it is still uniform, as torch made it.
    extra = weights["act_fc2.weight"].float()
    bound = 1 / math.sqrt(extra.shape[1])
    untouched = extra.abs().max() <= bound * 1.0001 and extra.std() > 0.8 * bound / math.sqrt(3)
    # One block is repeated, and its one batch norm has counted two batches for each repetition.
    steps = int(weights.get("bn1.num_batches_tracked", 0))
    passes = int(weights.get("ResBlock.bn.num_batches_tracked", 0))
    return SlapSettings(
        # The weights show no sign of it, but slap's files are named s0 with it and n0 without.
        use_slap=re.search(r"(^|_)sc?\d+(\(|_|$)", path.stem) is not None,
        planes="centred" if weights["conv1.weight"].shape[1] == 8 else None,
        num_ResBlock=passes // (2 * steps) if steps and passes % (2 * steps) == 0 else None,
        extra_act_fc=not untouched,
    )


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
