"""Finds and loads the model of a player."""

import re
import sys
from pathlib import Path
from typing import Any, get_args

from pymcts._support.files import BUNDLED
from pymcts._support.optional import can_import
from pymcts.arena.players import Player, game_for, model_spec, with_bins_of
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.registry import spec_of
from pymcts.nn.runtimes import Runtime, uses_device
from pymcts.nn.storage.finding import find_model
from pymcts.search.evaluators import NetworkEvaluator, NotCoveredError

SEARCH_OPTIONS = "rule", "c", "transpositions", "temperature", "rollout_weight"
"""The options of a player's string that do not concern its model."""


def load_evaluator(name: str, options: dict[str, str], game: Game, device: str | None) -> Any:
    """The model of a run, a file or a bundled name.

    Loading torch takes seconds, so until something has loaded it, a built-in net plays without it.
    Otherwise the model stays a bare module unless a runtime or a device is named, so that the
    caller can still choose where it runs.
    """
    runtime = read_runtime(options["runtime"]) if "runtime" in options else None
    if not uses_device(runtime) and "device" in options:
        raise ValueError(f"the runtime {runtime} is for the CPU alone, so it takes no device")
    device = options.get("device", device) if uses_device(runtime) else None
    path = _find(name)
    if path.suffix.lower() == ".onnx":
        model = _onnx_file(path, options)
    else:
        is_native = runtime in (None, "native") and device in (None, "cpu") and "net" not in options
        model = _stored_net(name, path, is_native) or _module(name, options, game)
    spec, player = model_spec(model), Player(name, model)
    seen = game_for(player, with_bins_of(player, game))
    if reason := spec and spec.mismatch(seen):
        raise FileError(f"{name}: {reason}")
    if isinstance(model, NetworkEvaluator) or (runtime is None and device is None):
        return model
    from pymcts.nn.devices import choose_device
    from pymcts.nn.runtimes.choice import make_evaluator

    place = choose_device(device) if device is not None or runtime == "half" else None
    return make_evaluator(runtime, model, seen, place)


def read_runtime(name: str) -> Any:
    if name not in get_args(Runtime):
        raise ValueError(f"runtime must be one of {', '.join(get_args(Runtime))}: {name!r}")
    return name


def _find(name: str) -> Path:
    try:
        return find_model(name)
    except FileError as error:
        if re.search(r":[0-9.]+\w*$", name):
            raise FileError(f"{error}; a budget is a whole number or a time, as in 0.5s") from None
        others = "random, uct:N, pure:N, python:FILE.py:FUNCTION, gtp:COMMAND and gomocup:COMMAND"
        raise FileError(f"{error}; the other players are {others}") from None


def _onnx_file(path: Path, options: dict[str, str]) -> NetworkEvaluator:
    from pymcts.nn.runtimes.onnx_file import OnnxFile

    if unusable := options.keys() - SEARCH_OPTIONS:
        raise ValueError(f"an ONNX file runs as it is, so it takes no {min(unusable)}")
    return OnnxFile(path)


def _stored_net(name: str, path: Path, is_native: bool) -> NetworkEvaluator | None:
    """None if torch is to load the model."""
    from pymcts.nn.runtimes.stored import StoredNet

    if sys.modules.get("torch") is not None:
        return None
    reason = "its runtime, its device or its class is named"
    if is_native:
        try:
            return StoredNet.read(path)
        except NotCoveredError as error:
            reason = str(error)
    if not can_import("torch"):
        raise FileError(f"{name} needs torch, since {reason}; run `pip install torch`")
    return None


def _module(name: str, options: dict[str, str], game: Game) -> Any:
    from pymcts.nn.model import make_net
    from pymcts.nn.storage.models import load_model

    if "net" in options:
        return load_model(name, module=make_net(options["net"], game), game=game)
    return load_model(name)


def bundled_model(game: Game) -> Path | None:
    """A bundled model is named after its built-in game and that game's size, as in gomoku8."""
    spec = spec_of(game)
    if spec is None or spec.kind != "builtin":
        return None
    # Go's net serves for any komi, since the search corrects its values.
    options = {name: value for name, value in spec.options.items() if name not in ("size", "komi")}
    if options not in ({}, {"connect": "5"}):
        return None
    name = (spec.name + spec.options.get("size", "")).replace("othello8", "othello")
    path = BUNDLED / f"{name}.safetensors"
    return path if path.is_file() else None
