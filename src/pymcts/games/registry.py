"""From a game's name to the game and back, and copies of a game in other processes."""

import difflib
import io
import os
import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle

from pymcts import _core
from pymcts._support.code import module_name, run_file
from pymcts._support.optional import require
from pymcts.errors import FileError, GameError
from pymcts.games.adapters import plugin, python_file
from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.games.environment import Environment
from pymcts.games.game import Game
from pymcts.games.native import BUILTIN, NativeGame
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
    make = spec if callable(spec) and not _is_environment(spec) and _makes_no_game(spec) else None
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


def _makes_no_game(given: object) -> bool:
    return not (isinstance(given, type) and issubclass(given, Game))


def _is_environment(given: object) -> bool:
    """Without importing either library."""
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
    origin: _Origin | None = vars(game).get("_origin")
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
        game = OpenSpielGame(spec.name)
    elif code is None:
        game = builtin_game(spec.name, spec.options)
    elif spec.kind == "python":
        module = run_file(code.path, code.content, code.module, GameError)
        game = python_file.game_from(module, spec.class_name, spec.options)
    else:
        table = plugin.load_library(code.content, code.path)
        game = NativeGame(str(spec), table, spec.options, (_construct, (spec, code)))
    if code is None:  # These are known to hide nothing.
        game.may_hide = False
    vars(game)["_origin"] = _Origin(game, spec, code)
    return game


class _Origin:
    """Pickles a game as its code, its options and its attributes.

    The copy is constructed afresh before it gets the attributes, because a constructor may make
    things that cannot be pickled, such as a lock or an open file.
    """

    def __init__(self, game: Game, spec: GameSpec, code: _Code | None) -> None:
        self.spec = spec
        self._code = code
        self._constructed = dict(vars(game))

    def reduce(self, game: Game) -> tuple[Any, ...]:
        attributes = {name: value for name, value in vars(game).items() if name != "_origin"}
        remade = [name for name in attributes if self._is_left_to_constructor(game, name)]
        sent = {name: value for name, value in attributes.items() if name not in remade}
        return _restore, (self.spec, self._code, remade, _dumps(sent, game))

    def _is_left_to_constructor(self, game: Game, name: str) -> bool:
        value = vars(game)[name]
        if name not in self._constructed or value is not self._constructed[name]:
            return False
        if self.spec.kind != "python":
            return True
        # A user's constructor may draw random numbers, and its objects may have been changed in
        # place since. So everything that can be pickled is sent.
        try:
            _dumps(value, game)
        except Exception:  # Each type has its own way to refuse.
            return True
        return False


def _restore(spec: GameSpec, code: _Code | None, remade: list[str], sent: bytes) -> Game:
    game = _construct(spec, code)
    attributes = vars(game)
    for name in attributes.keys() - {"_origin", *remade}:
        del attributes[name]
    attributes.update(_Unpickler(sent, game).load())
    return game


def _dumps(value: object, game: Game) -> bytes:
    _Pickler(file := io.BytesIO(), game).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes a placeholder where an attribute refers to the game, as a bound method does."""

    def __init__(self, file: io.BytesIO, game: Game) -> None:
        super().__init__(file)
        self._game = game

    def persistent_id(self, value: object) -> str | None:
        return "game" if value is self._game else None


class _Unpickler(pickle.Unpickler):
    """Puts the new game where the placeholders are."""

    def __init__(self, content: bytes, game: Game) -> None:
        super().__init__(io.BytesIO(content))
        self._game = game

    def persistent_load(self, _placeholder: object) -> Game:
        return self._game
