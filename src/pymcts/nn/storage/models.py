"""Saving and loading models. A file holds numbers and settings, and never names code."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import overload

import torch
from torch import Tensor, nn

from pymcts._support.advice import advice
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.registry import describe_game
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.finding import find_model
from pymcts.nn.storage.foreign import foreign_model, is_foreign_net
from pymcts.nn.storage.pickles import is_pickle, read_pickle
from pymcts.nn.storage.tensors import MisfitError, TensorFile, load_weights, prefixed, read_plain
from pymcts.nn.symmetry import Symmetries

_Source = str | os.PathLike[str]


@overload
def load_model(source: _Source, *, module: None = None, game: Game | None = None) -> Model: ...
@overload
def load_model(source: _Source, *, module: nn.Module | None, game: Game) -> Model: ...
@overload
def load_model(
    source: _Source, *, module: nn.Module | None, game: Game | None = None
) -> nn.Module: ...
def load_model(
    source: _Source, *, module: nn.Module | None = None, game: Game | None = None
) -> nn.Module:
    """Loads a run's newest accepted weights, a model or checkpoint file, or a bundled model.

    It also reads the weights of AlphaZero_Gomoku and slap (docs/migration.md).

    A user's own architecture needs `module`, which receives the weights. Those may be a plain state
    dict; without `game`, the module itself is then returned. With `game`, a model that cannot play
    it is refused. The result is in evaluation mode, and takes raw observations.
    """
    if not isinstance(module, nn.Module | None):
        raise TypeError(f"module must be an nn.Module, not {module!r}")
    if not isinstance(game, Game | None):
        raise TypeError(f"game must be an instance of pymcts.Game, not {game!r}")
    path = find_model(source)
    if path.suffix.lower() == ".onnx":
        raise FileError(f"{source} is an ONNX file, which can only be a player; give its model")
    weights = read_pickle(path) if is_pickle(path) else read_plain(path)
    if weights is None:
        model = unpack_model(TensorFile.read(path, "model", "checkpoint"), str(path), module)
    elif module is not None:
        if isinstance(weights, list):
            raise FileError(f"{path} holds no state dict, so it cannot fill a module")
        load_weights(module, weights, str(path))
        return (module if game is None else _own_model(module, game)).eval()
    elif is_foreign_net(weights):
        model = foreign_model(weights, path)
    else:
        raise _needs_module(str(path))
    if game is not None and (reason := model.spec.mismatch(game)):
        raise FileError(f"{source}: {reason}")
    return model


def save_model(model: nn.Module, path: str | os.PathLike[str], *, game: Game | None = None) -> None:
    """Writes a model that `load_model` or `train` returned, or any module with its `game`."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}")
    if not isinstance(game, Game | None):
        raise TypeError(f"game must be an instance of pymcts.Game, not {game!r}")
    if not isinstance(model, Model):
        if game is None:
            raise TypeError(
                f"expected a model from load_model or train, or else this {type(model).__name__}'s "
                "game: save_model(module, path, game=game)"
            )
        model = _own_model(model, game)
    elif game is not None and (reason := model.spec.mismatch(game)):
        raise ValueError(reason)
    pack_model(model).write(Path(path))


def _own_model(module: nn.Module, game: Game) -> Model:
    return Model(ModelSpec.of(game, describe_game(game)), module)


def _needs_module(name: str) -> MisfitError:
    how = advice(
        python="use load_model(path, module=MyNet())",
        command="name its class, as --net FILE.py:CLASS or in a player as RUN,net=FILE.py:CLASS",
    )
    return MisfitError(f"{name} holds weights for its owner's architecture: {how}")


def pack_model(model: Model) -> TensorFile:
    tensors = prefixed("model", model.state_dict())
    return TensorFile("model", tensors, {"model": model.spec.model_dump()})


def unpack_model(file: TensorFile, name: str, module: nn.Module | None = None) -> Model:
    weights = file.group("model")
    try:
        spec = ModelSpec.from_tables({**file.info["model"]})
        symmetries = _stored_symmetries(spec, weights) if spec.slap else None
        if module is None and spec.net is None:
            raise _needs_module(name)
        # The meta device allocates nothing, so a false spec cannot exhaust the memory.
        with torch.device("meta"):
            model = Model(spec, module, symmetries)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FileError(f"{name} does not describe a model: {error}") from error
    load_weights(model, weights, name, assign=module is None)
    return model.eval()


def _stored_symmetries(spec: ModelSpec, weights: Mapping[str, Tensor]) -> Symmetries:
    tables = weights["symmetries.observations"], weights["symmetries.actions"]
    for table, size in zip(
        tables, (math.prod(spec.observation_shape), spec.num_actions), strict=True
    ):
        # An empty table could claim any width, which `arange` would then allocate.
        fits = table.numel() and table.shape == (len(tables[0]), size)
        if not (
            fits
            and table.dtype == torch.int64
            and (table.sort(1).values == torch.arange(size)).all()
        ):
            raise ValueError("its symmetries are not permutations")
    return Symmetries(*tables)
