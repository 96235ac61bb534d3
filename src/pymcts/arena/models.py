"""Finds and loads the model of a player. Only loading one imports torch."""

import re
from pathlib import Path
from typing import Any, get_args

from pymcts._support.files import BUNDLED
from pymcts.arena.players import Player, game_for, model_spec
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.registry import spec_of
from pymcts.search.evaluators import NetworkEvaluator

SEARCH_OPTIONS = "rule", "c", "transpositions"
"""The options of a player's string that do not concern its model."""


def load_evaluator(name: str, options: dict[str, str], game: Game, device: str | None) -> Any:
    """The model of a run, a file or a bundled name. It stays a bare module unless a runtime or a
    device is named, so that the caller can still choose where it runs."""
    from pymcts.nn.devices import choose_device
    from pymcts.nn.runtimes import make_evaluator, uses_device

    runtime = read_runtime(options["runtime"]) if "runtime" in options else None
    model = _load_model(name, options, game)
    spec, seen = model_spec(model), game_for(Player(name, model), game)
    if reason := spec and spec.mismatch(seen):
        raise FileError(f"{name}: {reason}")
    is_for_cpu = not uses_device(runtime) or isinstance(model, NetworkEvaluator)
    if is_for_cpu and "device" in options:
        raise ValueError(f"the runtime {runtime} is for the CPU alone, so it takes no device")
    device = None if is_for_cpu else options.get("device", device)
    if device is not None or runtime == "half":
        return make_evaluator(runtime, model, seen, choose_device(device))
    return make_evaluator(runtime, model, seen) if runtime else model


def read_runtime(name: str) -> Any:
    from pymcts.nn.runtimes import Runtime

    if name not in get_args(Runtime):
        raise ValueError(f"runtime must be one of {', '.join(get_args(Runtime))}: {name!r}")
    return name


def _load_model(name: str, options: dict[str, str], game: Game) -> Any:
    from pymcts.nn.model import make_net
    from pymcts.nn.storage.exported import OnnxFile
    from pymcts.nn.storage.models import find_model, load_model

    try:
        path = find_model(name)
    except FileError as error:
        if re.search(r":[0-9.]+\w*$", name):
            raise FileError(f"{error}; a budget is a whole number or a time, as in 0.5s") from None
        others = "random, uct:N, pure:N, python:FILE.py:FUNCTION, gtp:COMMAND and gomocup:COMMAND"
        raise FileError(f"{error}; the other players are {others}") from None
    if path.suffix.lower() == ".onnx":
        if unusable := options.keys() - SEARCH_OPTIONS:
            raise ValueError(f"an ONNX file runs as it is, so it takes no {min(unusable)}")
        return OnnxFile(path)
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
