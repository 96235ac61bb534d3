"""From a game's name to the game, and back."""

import os
from dataclasses import replace
from pathlib import Path

from pymcts.errors import FileError
from pymcts.games import plugin, python_file
from pymcts.games.game import Game
from pymcts.games.openspiel import OpenSpielGame
from pymcts.games.origin import Code, Origin, construct
from pymcts.games.origin import builtin_game as builtin_game
from pymcts.games.spec import GameSpec, parse_spec


def make_game(spec: str | os.PathLike[str]) -> Game:
    """Makes the game that a string names.

        connect4, gomoku:size=8,connect=5     built in
        openspiel:hex(board_size=7)           from OpenSpiel
        nim.py:Nim, nim.py:Nim:stones=15      a subclass of `Game` in a Python file
        hex.cpp, hex.so:size=7                a C++ plug-in, compiled on first use or prebuilt

    A copy or a pickle of the game keeps its attributes, and its file as it is now.
    """
    if not isinstance(spec, str | os.PathLike):
        raise TypeError(f"a game is named by a string, such as 'connect4', not by {spec!r}")
    return _build(parse_spec(os.fspath(spec)).absolute())


def describe_game(game: Game) -> str:
    """A name to record in a file: the same in any process and folder, and in any order of options.

    It is the canonical string without folders, or the class's name if `make_game` was not used.
    """
    origin: Origin | None = vars(game).get("_origin")
    if origin is None:
        return type(game).__name__
    spec = origin.spec
    if isinstance(game, OpenSpielGame):
        return str(replace(spec, name=game.name))
    if spec.kind == "python":
        spec = replace(spec, class_name=type(game).__name__)
    return str(replace(spec, name=Path(spec.name).name))


def _build(spec: GameSpec) -> Game:
    return construct(spec, _read_code(spec) if spec.is_file else None)


def _read_code(spec: GameSpec) -> Code:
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
        return Code(path, content, python_file.module_name(path, content))
    return Code(path, content)
