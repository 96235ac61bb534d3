"""Policies on disk, in the same container as every other model."""

import os
from pathlib import Path

import torch

from pymcts.errors import FileError
from pymcts.nn import RUN_MODEL, TensorFile, load_weights, prefixed
from pymcts.tsp.config import NetConfig
from pymcts.tsp.network import Policy

BUNDLED = Path(__file__).parent / "bundled.safetensors"
MODEL, CHECKPOINT = "TSP model", "TSP checkpoint"


def load_policy(source: str | os.PathLike[str] | None = None) -> Policy:
    """Loads a run's best weights, a model or checkpoint file, or by default the bundled model."""
    path = BUNDLED if source is None else Path(source)
    if path.is_dir():
        path /= RUN_MODEL
    return unpack_policy(TensorFile.read(path, MODEL, CHECKPOINT), str(path))


def pack_policy(policy: Policy) -> TensorFile:
    tensors = prefixed("policy", policy.state_dict())
    return TensorFile(MODEL, tensors, {"net": policy.config.model_dump()})


def unpack_policy(file: TensorFile, name: str) -> Policy:
    try:
        config = NetConfig.from_tables({**file.info["net"]})
    except (KeyError, TypeError, ValueError) as error:
        raise FileError(f"{name} does not describe a TSP model: {error}") from error
    with torch.device("meta"):  # The weights' shapes are checked before any memory is taken.
        policy = Policy(config)
    load_weights(policy, file.group("policy"), name, assign=True)
    return policy
