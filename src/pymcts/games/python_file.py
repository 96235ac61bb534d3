"""Games written in a Python file of the user's."""

import hashlib
import importlib.util
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from pymcts.errors import GameError
from pymcts.games.game import Game


def load_python_game(path: Path, class_name: str, options: dict[str, str]) -> Game:
    """An instance of the named class, or of the file's only game. Options become its arguments."""
    game_class = _find_class(_import_file(path), class_name, path)
    if inspect.isabstract(game_class):
        missing = ", ".join(sorted(game_class.__abstractmethods__))
        raise GameError(f"{game_class.__name__} in {path} lacks the methods {missing}")
    arguments = {name: _typed(text) for name, text in options.items()}
    signature = inspect.signature(game_class)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "no options"
        raise ValueError(f"{game_class.__name__} {error}; it takes {takes}") from None
    return game_class(**arguments)


def _import_file(path: Path) -> ModuleType:
    """Runs the file once for each content, under a name that shadows no other module."""
    source = path.read_bytes()
    name = f"pymcts_game_{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"
    if name in sys.modules:
        return sys.modules[name]
    try:
        # Not through the import system, whose cache misses an edit made within the same second.
        code = compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        raise GameError(f"{path} is not valid Python: {error}") from error
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that the file can import its neighbours
    try:
        exec(code, vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _find_class(module: ModuleType, class_name: str, path: Path) -> type[Game]:
    games = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, Game) and value is not Game
    }
    if class_name in games:
        return games[class_name]
    if class_name in vars(module):
        raise GameError(f"{class_name} in {path} must be a subclass of pymcts.Game")
    if not games:
        raise GameError(f"{path} holds no subclass of pymcts.Game")
    own = [game for game in games.values() if game.__module__ == module.__name__]
    if not class_name and len(own) == 1:
        return own[0]
    choices = " or ".join(f"{path.name}:{name}" for name in games)
    problem = f"has no class {class_name!r}" if class_name else "holds several games"
    raise ValueError(f"{path} {problem}; choose {choices}")


def _typed(text: str) -> bool | int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)
