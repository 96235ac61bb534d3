"""From a game's name to the game, and back."""

import difflib
import os
from dataclasses import replace
from pathlib import Path

from pymcts import _core
from pymcts.errors import FileError
from pymcts.games import native, plugin
from pymcts.games.game import Game
from pymcts.games.openspiel import OpenSpielGame
from pymcts.games.python_file import load_python_game
from pymcts.games.spec import GameSpec, parse_spec


def make_game(spec: str | os.PathLike[str]) -> Game:
    """Makes the game that a string names.

        connect4, gomoku:size=8,connect=5     built in
        openspiel:hex(board_size=7)           from OpenSpiel
        nim.py:Nim, nim.py:Nim:stones=15      a subclass of `Game` in a Python file
        hex.cpp, hex.so:size=7                a C++ plug-in, compiled on first use or prebuilt

    The game is pickled as this string, so another process makes it afresh.
    """
    if not isinstance(spec, str | os.PathLike):
        raise TypeError(f"a game is named by a string, such as 'connect4', not by {spec!r}")
    parsed = parse_spec(os.fspath(spec)).absolute()
    game = _build(parsed)
    # Set on the instance, since the class may be the user's, from a file that no import finds.
    vars(game).update(_made_from=parsed, __reduce_ex__=lambda _: (make_game, (str(parsed),)))
    return game


def describe_game(game: Game) -> str:
    """A name to record in a file: the same in any process and folder, and in any order of options.

    It is the canonical string without folders, or the class's name if `make_game` was not used.
    """
    spec: GameSpec | None = vars(game).get("_made_from")
    if spec is None:
        return type(game).__name__
    if isinstance(game, OpenSpielGame):
        return str(replace(spec, name=game.name))
    if spec.kind == "python":
        spec = replace(spec, class_name=type(game).__name__)
    return str(replace(spec, name=Path(spec.name).name))


def _build(spec: GameSpec) -> Game:
    if spec.kind == "builtin":
        return builtin_game(spec.name, spec.options)
    if spec.kind == "openspiel":
        return OpenSpielGame(spec.name)
    path = Path(spec.name)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        raise FileError(f"there is no game file {path}")
    if spec.kind == "python":
        return load_python_game(path, spec.class_name, spec.options)
    library = plugin.compiled(path) if spec.kind == "source" else path
    return native.NativeGame(plugin.load_table(library), spec.options, (make_game, (str(spec),)))


def builtin_game(name: str, options: dict[str, str]) -> native.NativeGame:
    if name not in native.BUILTIN:
        close = difflib.get_close_matches(name.lower(), native.BUILTIN, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise ValueError(
            f"unknown game {name!r}{hint}; choose {', '.join(native.BUILTIN)}, "
            "openspiel:NAME, FILE.py:CLASS or FILE.cpp"
        )
    recreate = make_game, (str(GameSpec("builtin", name, options=options)),)
    return native.NativeGame(_core.builtin_table(name, options), options, recreate)
