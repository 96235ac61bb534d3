"""Saving and loading models. A file holds numbers and settings, and never names code."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from pymcts.errors import FileError
from pymcts.games.game import Game
from pymcts.nn.legacy_files import is_legacy
from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.nn.tensor_file import TensorFile, prefixed

BUNDLED = Path(__file__).parents[1] / "models"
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
    path = find_model(source)
    if is_legacy(path):
        model = _load_legacy(path, module)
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


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], name: str, assign: bool = False
) -> None:
    """`load_state_dict` that changes nothing unless everything fits."""
    wanted = module.state_dict()
    for key in sorted(wanted.keys() | weights.keys()):
        ours, theirs = (
            list(side[key].shape) if key in side else None for side in (wanted, weights)
        )
        if ours != theirs:
            raise FileError(
                f"{name} does not fit the network: {key} is {theirs or 'absent'} in the file "
                f"and {ours or 'absent'} in the network"
            )
    module.load_state_dict({k: v.to(wanted[k].dtype) for k, v in weights.items()}, assign=assign)


def _load_legacy(path: Path, module: nn.Module | None) -> Model:
    from pymcts.nn.legacy import load_legacy  # which calls load_weights

    if module is not None:
        raise FileError(f"{path} is no pymcts model file, so it cannot fill a module")
    return load_legacy(path)


def _stored_symmetries(spec: ModelSpec, weights: Mapping[str, Tensor]) -> Symmetries:
    tables = weights["symmetries.observations"].long(), weights["symmetries.actions"].long()
    for table, size in zip(
        tables, (math.prod(spec.observation_shape), spec.num_actions), strict=True
    ):
        fits = table.shape == (len(tables[0]), size)
        if not (fits and (table.sort(1).values == torch.arange(size)).all()):
            raise ValueError("its symmetries are not permutations")
    return Symmetries(*tables)
