"""From a game's name to the game, and back."""

import difflib
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pymcts import _core
from pymcts._support.code import module_name, run_file
from pymcts._support.optional import require
from pymcts.errors import FileError, GameError
from pymcts.games.adapters import plugin, python_file
from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.games.adapters.openspiel_hidden import openspiel_game
from pymcts.games.environment import Environment
from pymcts.games.game import Game
from pymcts.games.native import BUILTIN, NativeGame
from pymcts.games.pickling import Origin
from pymcts.games.spec import ENVIRONMENTS, GameSpec, parse_spec


def make_game(spec: str | os.PathLike[str] | Any) -> Game:
    """Makes the game that a string names, or that a Gymnasium or PettingZoo environment is.

        connect4, gomoku:size=8,connect=5     built in
        openspiel:hex(board_size=7)           from OpenSpiel
        gymnasium:FrozenLake-v1:map_name=8x8  from Gymnasium
        pettingzoo:connect_four_v3            from PettingZoo
        nim.py:Nim, nim.py:Nim:stones=15      a subclass of `Game` in a Python file
        hex.cpp, hex.so:size=7                a C++ plug-in, compiled on first use or prebuilt

    An environment that cannot be copied may be given as a function that makes one.
    A copy or a pickle of the game keeps its attributes, and its file as it is now.
    """
    is_game_class = isinstance(spec, type) and issubclass(spec, Game)
    make = spec if callable(spec) and not (is_game_class or _is_environment(spec)) else None
    if _is_environment(env := make() if make else spec):
        from pymcts.games.adapters.environments import given_environment

        return given_environment(env, make)
    if make:
        raise TypeError(f"a function must make a Gymnasium or PettingZoo environment, not {env!r}")
    if not isinstance(spec, str | os.PathLike):
        raise TypeError(f"a game is named by a string, such as 'connect4', not by {spec!r}")
    parsed = parse_spec(os.fspath(spec))
    if parsed.kind in ENVIRONMENTS:
        require(str(parsed), parsed.kind, error=GameError)
        from pymcts.games.adapters.environments import named_environment

        return named_environment(parsed)
    return _build(parsed.absolute())


def _is_environment(given: object) -> bool:
    """Goes by the names of its base classes, so that neither library has to be imported."""
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(given).__mro__}
    kinds = "Env", "VectorEnv", "AECEnv", "ParallelEnv"
    return any(library in ENVIRONMENTS and name in kinds for library, name in bases)


def describe_game(game: Game) -> str:
    """A name to record in a file: the same in any process and folder, and in any order of options.

    It is the canonical string without folders, or the class's name if `make_game` was not used.
    """
    if isinstance(game, Environment):
        return game.name
    spec = spec_of(game)
    return type(game).__name__ if spec is None else str(spec)


def spec_of(game: Game) -> GameSpec | None:
    """What `make_game` made the game from, without folders. None if it did not make the game."""
    origin: Origin | None = vars(game).get("_origin")
    if origin is None:
        return None
    spec = origin.spec
    if isinstance(game, OpenSpielGame):
        return replace(spec, name=game.name)
    if spec.kind == "python":
        spec = replace(spec, class_name=type(game).__name__)
    return replace(spec, name=Path(spec.name).name)


def is_builtin(game: Game, name: str) -> bool:
    spec = spec_of(game)
    return spec is not None and (spec.kind, spec.name) == ("builtin", name)


def builtin_game(name: str, options: dict[str, str]) -> NativeGame:
    if name not in BUILTIN:
        close = difflib.get_close_matches(name.lower(), BUILTIN, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise ValueError(
            f"unknown game {name!r}{hint}; choose {', '.join(BUILTIN)}, "
            "openspiel:NAME, gymnasium:ID, pettingzoo:ID, FILE.py:CLASS or FILE.cpp"
        )
    spec = GameSpec("builtin", name, options=options)
    table = _core.builtin_table(name, options)
    return NativeGame(str(spec), table, options, (_construct, (spec, None)))


@dataclass(frozen=True)
class _Code:
    """A Python file or a compiled plug-in as it was loaded. The file may have changed since."""

    path: Path
    content: bytes
    module: str = ""
    """The name that a Python file runs under."""


def _build(spec: GameSpec) -> Game:
    return _construct(spec, _read_code(spec) if spec.is_file else None)


def _read_code(spec: GameSpec) -> _Code:
    path = Path(spec.name)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise FileError(f"there is no game file {path}")
    if spec.kind == "source":
        path = plugin.compiled(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    if spec.kind == "python":
        return _Code(path, content, module_name(path, content, "game"))
    return _Code(path, content)


def _construct(spec: GameSpec, code: _Code | None) -> Game:
    """The game that `spec` names. `code` is None for a built-in game or one of OpenSpiel's."""
    game: Game
    if code is None and spec.kind == "openspiel":
        game = openspiel_game(spec.name)
    elif code is None:
        game = builtin_game(spec.name, spec.options)
    elif spec.kind == "python":
        module = run_file(code.path, code.content, code.module, GameError)
        game = python_file.game_from(module, spec.class_name, spec.options)
    else:
        table = plugin.load_library(code.content, code.path)
        game = NativeGame(str(spec), table, spec.options, (_construct, (spec, code)))
    if code is None:  # The built-in games and OpenSpiel's hide nothing that they do not declare.
        game.may_hide = False
    vars(game)["_origin"] = Origin(game, spec, partial(_construct, spec, code))
    return game
