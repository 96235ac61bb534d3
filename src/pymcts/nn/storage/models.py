"""Saving and loading models. A file holds numbers and settings, and never names code."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from pymcts._support.files import BUNDLED
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.storage.container import TensorFile, load_weights, prefixed
from pymcts.nn.storage.legacy import load_legacy
from pymcts.nn.storage.pickles import is_legacy
from pymcts.nn.symmetry import Symmetries

RUN_MODEL = "model.safetensors"


def load_model(
    source: str | os.PathLike[str], *, module: nn.Module | None = None, game: Game | None = None
) -> Model:
    """Loads a run's newest accepted weights, a model or checkpoint file, or a bundled model.

    It also reads the weights of AlphaZero_Gomoku and slap (docs/migration.md).

    A user's own architecture needs `module`, which receives the weights. With `game`, a model that
    cannot play it is refused. The result is in evaluation mode, and takes raw observations.
    """
    if not isinstance(module, nn.Module | None):
        raise TypeError(f"module must be an nn.Module, not {module!r}")
    if not isinstance(game, Game | None):
        raise TypeError(f"game must be an instance of pymcts.Game, not {game!r}")
    path = find_model(source)
    if is_legacy(path):
        if module is not None:
            raise FileError(f"{path} is no pymcts model file, so it cannot fill a module")
        model = load_legacy(path)
    else:
        model = unpack_model(TensorFile.read(path, "model", "checkpoint"), str(path), module)
    if game is not None and (reason := model.spec.mismatch(game)):
        raise FileError(f"{source}: {reason}")
    return model


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes a model that `load_model` or `train` returned."""
    if not isinstance(model, Model):
        raise TypeError(f"expected a model from load_model or train, not {type(model).__name__}")
    pack_model(model).write(Path(path))


def find_model(source: str | os.PathLike[str]) -> Path:
    """The file that `source` stands for. A run or a file comes before a bundled name."""
    path = Path(source)
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.safetensors"))}
    for candidate in (path / RUN_MODEL, path, bundled.get(os.fspath(source))):
        if candidate and os.path.isfile(candidate):  # noqa: PTH113 (Path raises on a long name)
            return candidate
    names = f" (bundled: {', '.join(bundled)})" if bundled else ""
    raise FileError(f"{source} is not a run folder, a model file or a bundled model{names}")


def pack_model(model: Model) -> TensorFile:
    tensors = prefixed("model", model.state_dict())
    return TensorFile("model", tensors, {"model": model.spec.model_dump()})


def unpack_model(file: TensorFile, name: str, module: nn.Module | None = None) -> Model:
    weights = file.group("model")
    try:
        spec = ModelSpec.from_tables({**file.info["model"]})
        symmetries = _stored_symmetries(spec, weights) if spec.slap else None
        if module is None and spec.net is None:
            raise FileError(
                f"{name} holds its owner's architecture: use load_model(path, module=MyNet())"
            )
        # Without storage, so that a file cannot ask for more memory than its own weights take.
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
        # An empty table fits any size, which `arange` would then allocate.
        fits = table.numel() and table.shape == (len(tables[0]), size)
        if not (
            fits
            and table.dtype == torch.int64
            and (table.sort(1).values == torch.arange(size)).all()
        ):
            raise ValueError("its symmetries are not permutations")
    return Symmetries(*tables)
