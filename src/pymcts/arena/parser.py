"""The strings that name players, such as `uct:1000` or `runs/c4:400,rule=gumbel`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pymcts._support.code import load_callable
from pymcts.arena.models import SEARCH_OPTIONS, bundled_model, load_evaluator
from pymcts.arena.players import OutsidePlayer, Player, trained_discount
from pymcts.arena.pure import pure_config
from pymcts.games import Game
from pymcts.games.native import NativeGame
from pymcts.protocols.programs import PROGRAM_PREFIXES, make_opponent
from pymcts.search import PUCT, UCT, Gumbel, Rollout, SearchConfig
from pymcts.search.config import RULES
from pymcts.search.learned import is_learned

_PLAYOUTS = 1000
_MODEL_SIMULATIONS = 400
# An environment's episodes are long, and a learned model's errors add up along a deep line.
_FEW_SIMULATIONS = 16
_CODE_PREFIXES = "python:", *PROGRAM_PREFIXES
_MODEL_OPTIONS = "net", *SEARCH_OPTIONS, "runtime", "device"
_BEFORE_OPTION = re.compile(r",\s*(?=\w+=)")
_NAME_AND_BUDGET = re.compile(r"(.+?)(?::(?:([0-9]{1,18})|([0-9]*\.?[0-9]+)s))?")


class _Parts(NamedTuple):
    """`NAME[:SIMULATIONS | :SECONDSs][,KEY=VALUE]...`"""

    name: str
    simulations: int | None
    seconds: float | None
    options: dict[str, str]

    @property
    def has_budget(self) -> bool:
        return self.simulations is not None or self.seconds is not None


# --- From a string to a player


def make_player(spec: str, game: Game, *, device: str | None = None) -> Player:
    """`random`, `uct:1000`, `pure:1000`, `python:bot.py:choose`, `gtp:COMMAND`, `gomocup:COMMAND`,
    `uci:COMMAND`, or a model: `runs/c4`.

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
    if spec.startswith(PROGRAM_PREFIXES):
        return OutsidePlayer(spec, program=make_opponent(spec, game))
    match parts := _parse(spec):
        case _Parts("random"):
            return Player(spec)
        case _Parts("uct"):
            return Player(spec, Rollout(), _configured(SearchConfig(_PLAYOUTS, rule=UCT()), parts))
        case _Parts("pure", int(playouts)):
            return Player(spec, Rollout(), pure_config(playouts))
        case _Parts("pure"):
            return Player(spec, Rollout(), _configured(pure_config(_PLAYOUTS), parts))
    return _model_player(spec, parts, game, device)


def as_player(player: Player | str, game: Game) -> Player:
    return player if isinstance(player, Player) else make_player(player, game)


def default_player(game: Game, device: str | None = None) -> Player:
    """The game's bundled model, or else as much UCT as answers within moments."""
    if path := bundled_model(game):  # Loaded by its path, since a user's file may have its name.
        return replace(make_player(str(path), game, device=device), name=path.stem)
    return make_player("uct:20000" if isinstance(game, NativeGame) else "uct:1000", game)


def with_model(spec: str, path: Path, game: Game, device: str | None) -> Player:
    """The model player `spec`, with the weights of another file."""
    return _model_player(spec, _parse(spec)._replace(name=str(path)), game, device)


def _model_player(spec: str, parts: _Parts, game: Game, device: str | None) -> Player:
    config = _configured(SearchConfig(_MODEL_SIMULATIONS), parts)
    player = Player(spec, load_evaluator(parts.name, parts.options, game, device), config)
    if trained_discount(player) is None:
        return player
    # A model of MuZero or of an environment has other defaults: Gumbel, and few simulations.
    # Rescaling would magnify the luck of real steps, but a learned model predicts averages.
    rule = PUCT() if "c" in parts.options else Gumbel(rescale=is_learned(player.evaluator))
    return replace(player, config=_configured(SearchConfig(_FEW_SIMULATIONS, rule=rule), parts))


def _configured(config: SearchConfig, parts: _Parts) -> SearchConfig:
    """The defaults in `config`, overridden by the string's budget and options."""
    if parts.has_budget:
        config = replace(config, simulations=parts.simulations, seconds=parts.seconds)
    if (rule := parts.options.get("rule")) is not None:
        if rule.lower() not in RULES:
            raise ValueError(f"rule must be one of {', '.join(RULES)}, not {rule!r}")
        if type(named := RULES[rule.lower()]) is not type(config.rule):
            config = replace(config, rule=named)
    if (c := parts.options.get("c")) is not None:
        if not isinstance(config.rule, PUCT | UCT):
            raise ValueError("only the rules puct and uct have a c")
        config = replace(config, rule=replace(config.rule, c=_number("c", c)))
    for name in parts.options.keys() & {"temperature", "rollout_weight"}:
        changes: dict[str, Any] = {name: _number(name, parts.options[name])}
        config = replace(config, **changes)
    if (flag := parts.options.get("transpositions")) is not None:
        if flag.lower() not in ("true", "false"):
            raise ValueError(f"transpositions must be true or false, not {flag!r}")
        config = replace(config, transpositions=flag.lower() == "true")
    return config


def _number(name: str, text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        raise ValueError(f"{name} must be a number such as 1.5, not {text!r}")
    return float(text)


# --- What a string says, without making its player


def model_source(spec: str) -> str | None:
    """The run, file or bundled name in a model player's string. None for any other player."""
    name = None if spec.startswith(_CODE_PREFIXES) else _parse(spec).name
    return None if name in ("random", "uct", "pure") else name


def states_budget(spec: str) -> bool:
    return not spec.startswith(_CODE_PREFIXES) and _parse(spec).has_budget


def names_code(spec: str) -> bool:
    """Whether making this player would run a Python file or a program."""
    return spec.startswith(_CODE_PREFIXES) or "net" in _parse(spec).options


# --- The grammar


def _parse(spec: str) -> _Parts:
    if not spec.strip() or not spec.isprintable():
        raise ValueError(f"{spec!r} names no player")
    # A model's path may hold commas, so the options begin after the longest path that exists.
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
    known = {"uct": SEARCH_OPTIONS, "pure": ()}.get(name, _MODEL_OPTIONS)
    options: dict[str, str] = {}
    for key, _, value in (item.partition("=") for item in items):
        if key not in known:
            raise ValueError(f"{name} has no option {key}; it takes {', '.join(known) or 'none'}")
        if key in options:
            raise ValueError(f"the option {key} is given twice")
        options[key] = value.strip()
    return _Parts(name, simulations, seconds, options)


def _split_budget(text: str) -> tuple[str, int | None, float | None]:
    """The name, the simulations and the seconds."""
    if not (found := _NAME_AND_BUDGET.fullmatch(text)):
        raise ValueError("a player's name must come before its options")
    return found[1], int(found[2]) if found[2] else None, float(found[3]) if found[3] else None
