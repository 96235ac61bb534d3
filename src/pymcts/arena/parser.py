"""The strings that name players, such as `uct:1000` or `runs/c4:400,rule=gumbel`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pymcts._support.code import load_callable
from pymcts._support.files import BUNDLED
from pymcts.arena.players import (
    OutsidePlayer,
    Player,
    game_for,
    may_rescale,
    model_spec,
    pure_config,
    trained_discount,
)
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.native import NativeGame
from pymcts.games.registry import spec_of
from pymcts.protocols.opponents import OPPONENTS, make_opponent
from pymcts.search import PUCT, UCT, Gumbel, Rollout, SearchConfig
from pymcts.search.config import RULES
from pymcts.search.evaluators import NetworkEvaluator
from pymcts.search.learned import is_learned

_PLAYOUTS = 1000
_MODEL_SIMULATIONS = 400
# An environment's episodes are long, and a learned model's errors add up along a deep line.
_FEW_SIMULATIONS = 16
_PROGRAMS = "python:", *OPPONENTS
_SEARCH_OPTIONS = "rule", "c", "transpositions"
_MODEL_OPTIONS = "net", *_SEARCH_OPTIONS, "runtime", "device"
_BEFORE_OPTION = re.compile(r",\s*(?=\w+=)")
_BUDGET = r"(?::(?:([0-9]{1,18})|([0-9]*\.?[0-9]+)s))?"


def make_player(spec: str, game: Game, *, device: str | None = None) -> Player:
    """`random`, `uct:1000`, `pure:1000`, `python:bot.py:choose`, `gtp:COMMAND`, `gomocup:COMMAND`,
    or a model: `runs/c4`.

    A budget and options may follow, as in `runs/c4:400` or `runs/c4:0.5s,rule=gumbel`. A model
    runs on `device`, unless its options name another one, or a runtime that is for the CPU alone.
    """
    if not isinstance(spec, str):
        raise TypeError(f"a player is a Player or a string such as 'uct:1000', not {spec!r}")
    if not isinstance(game, Game):
        raise TypeError(f"game must be a pymcts.Game, as from make_game, not {game!r}")
    if spec.startswith("python:"):
        function = load_callable(spec.removeprefix("python:"), "python:bot.py:choose")
        return Player(spec, choose=function)
    if spec.startswith(OPPONENTS):
        return OutsidePlayer(spec, program=make_opponent(spec, game))
    return _player_of(spec, _parse(spec), game, device)


def with_model(spec: str, path: Path, game: Game, device: str | None) -> Player:
    """The model player `spec`, with the weights of another file."""
    return _player_of(spec, _parse(spec)._replace(name=str(path)), game, device)


def model_source(spec: str) -> str | None:
    """The run, file or bundled name in a model player's string. None for any other player."""
    name = None if spec.startswith(_PROGRAMS) else _parse(spec).name
    return None if name in ("random", "uct", "pure") else name


def states_budget(spec: str) -> bool:
    if spec.startswith(_PROGRAMS):
        return False
    parts = _parse(spec)
    return parts.simulations is not None or parts.seconds is not None


def _player_of(spec: str, parts: "_Parts", game: Game, device: str | None) -> Player:
    if parts.name == "random":
        return Player(spec)
    if parts.name == "uct":
        return Player(spec, Rollout(), parts.applied_to(SearchConfig(_PLAYOUTS, rule=UCT())))
    if parts.name == "pure":
        config = parts.applied_to(pure_config(_PLAYOUTS))
        return Player(
            spec, Rollout(), config if parts.simulations is None else pure_config(parts.simulations)
        )
    config = parts.applied_to(SearchConfig(_MODEL_SIMULATIONS))
    player = Player(spec, _load_evaluator(parts.name, parts.options, game, device), config)
    if trained_discount(player) is None:
        return player
    rescale = may_rescale(game, is_learned(player.evaluator))
    rule = PUCT() if "c" in parts.options else Gumbel(rescale=rescale)
    return replace(player, config=parts.applied_to(SearchConfig(_FEW_SIMULATIONS, rule=rule)))


def names_code(spec: str) -> bool:
    """Whether making this player would run a Python file or a program."""
    return spec.startswith(_PROGRAMS) or "net" in _parse(spec).options


def _load_evaluator(name: str, options: dict[str, str], game: Game, device: str | None) -> Any:
    from pymcts.nn.devices import choose_device
    from pymcts.nn.model import make_net
    from pymcts.nn.runtimes import Runtime, make_evaluator
    from pymcts.nn.storage.exported import OnnxFile
    from pymcts.nn.storage.models import find_model, load_model

    runtime: Any = options.get("runtime")
    if runtime not in (None, *get_args(Runtime)):
        raise ValueError(f"runtime must be one of {', '.join(get_args(Runtime))}: {runtime!r}")
    try:
        path = find_model(name)
    except FileError as error:
        if re.search(r":[0-9.]+\w*$", name):
            raise FileError(f"{error}; a budget is a whole number or a time, as in 0.5s") from None
        others = "random, uct:N, pure:N, python:FILE.py:FUNCTION, gtp:COMMAND and gomocup:COMMAND"
        raise FileError(f"{error}; the other players are {others}") from None
    model: Any
    if path.suffix.lower() == ".onnx":
        if unusable := options.keys() - _SEARCH_OPTIONS:
            raise ValueError(f"an ONNX file runs as it is, so it takes no {min(unusable)}")
        model = OnnxFile(path)
    elif "net" in options:
        model = load_model(name, module=make_net(options["net"], game), game=game)
    else:
        model = load_model(name)
    spec, seen = model_spec(model), game_for(Player(name, model), game)
    if reason := spec and spec.mismatch(seen):
        raise FileError(f"{name}: {reason}")
    is_for_cpu = runtime not in (None, "torch", "half") or isinstance(model, NetworkEvaluator)
    if is_for_cpu and "device" in options:
        raise ValueError(f"the runtime {runtime} is for the CPU alone, so it takes no device")
    device = None if is_for_cpu else options.get("device", device)
    if device is not None or runtime == "half":
        return make_evaluator(runtime, model, seen, choose_device(device))
    return make_evaluator(runtime, model, seen) if runtime else model


def default_player(game: Game, device: str | None = None) -> Player:
    """The game's bundled model, or else as much UCT as answers within moments."""
    name = _bundled_name(game)
    for path in BUNDLED.glob("*.safetensors"):
        if path.stem == name:  # Loaded by its path, since a user's file may have that name.
            return replace(make_player(str(path), game, device=device), name=name)
    return make_player("uct:20000" if isinstance(game, NativeGame) else "uct:1000", game)


def as_player(player: Player | str, game: Game) -> Player:
    return player if isinstance(player, Player) else make_player(player, game)


def _bundled_name(game: Game) -> str | None:
    """A bundled model is named after its built-in game and that game's size, as in gomoku8."""
    spec = spec_of(game)
    if spec is None or spec.kind != "builtin":
        return None
    # Go's net serves for any komi, since the search corrects its values.
    options = {name: value for name, value in spec.options.items() if name not in ("size", "komi")}
    if options not in ({}, {"connect": "5"}):
        return None
    return (spec.name + spec.options.get("size", "")).replace("othello8", "othello")


class _Parts(NamedTuple):
    name: str
    simulations: int | None
    seconds: float | None
    options: dict[str, str]

    def applied_to(self, config: SearchConfig) -> SearchConfig:
        if self.simulations is not None or self.seconds is not None:
            config = replace(config, simulations=self.simulations, seconds=self.seconds)
        if (rule := self.options.get("rule")) is not None:
            if rule.lower() not in RULES:
                raise ValueError(f"rule must be one of {', '.join(RULES)}, not {rule!r}")
            if type(named := RULES[rule.lower()]) is not type(config.rule):
                config = replace(config, rule=named)
        if (c := self.options.get("c")) is not None:
            if not isinstance(config.rule, PUCT | UCT):
                raise ValueError("only the rules puct and uct have a c")
            if not re.fullmatch(r"[0-9]*\.?[0-9]+", c):
                raise ValueError(f"c must be a number such as 1.5, not {c!r}")
            config = replace(config, rule=replace(config.rule, c=float(c)))
        if (shares := self.options.get("transpositions")) is not None:
            if shares.lower() not in ("true", "false"):
                raise ValueError(f"transpositions must be true or false, not {shares!r}")
            config = replace(config, transpositions=shares.lower() == "true")
        return config


def _parse(spec: str) -> _Parts:
    """A model's path may hold colons and commas, so one that exists is not split into options."""
    if not spec.strip() or not spec.isprintable():
        raise ValueError(f"{spec!r} names no player")
    cuts = [found.start() for found in _BEFORE_OPTION.finditer(spec)] + [len(spec)]
    paths = [cut for cut in cuts if cut and os.path.exists(_split_budget(spec[:cut])[0])]  # noqa: PTH110
    head = spec[: max(paths, default=cuts[0])]
    _, *items = _BEFORE_OPTION.split(spec[len(head) :])
    name, simulations, seconds = _split_budget(head)
    if spec.startswith(("random:", "random,")):
        raise ValueError(f"{spec!r}: the random player does not search, so it takes no budget")
    if name.startswith(("uct:", "pure:")):
        raise ValueError(
            f"{spec!r}: the budget must be a whole number or a time, as in uct:1000 or uct:0.5s"
        )
    known = {"uct": _SEARCH_OPTIONS, "pure": ()}.get(name, _MODEL_OPTIONS)
    options: dict[str, str] = {}
    for key, _, value in (item.partition("=") for item in items):
        if key not in known:
            raise ValueError(f"{name} has no option {key}; it takes {', '.join(known) or 'none'}")
        if key in options:
            raise ValueError(f"the option {key} is given twice")
        options[key] = value.strip()
    return _Parts(name, simulations, seconds, options)


def _split_budget(text: str) -> tuple[str, int | None, float | None]:
    found = re.fullmatch(f"(.+?){_BUDGET}", text)
    if not found:
        raise ValueError("a player's name must come before its options")
    return found[1], int(found[2]) if found[2] else None, float(found[3]) if found[3] else None
