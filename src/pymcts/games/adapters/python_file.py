"""Games written in a Python file of the user's."""

import inspect
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from pymcts.errors import GameError
from pymcts.games.game import Game


def game_from(module: ModuleType, class_name: str, options: dict[str, str]) -> Game:
    """An instance of the named class, or of the file's only game. Options become its arguments."""
    path = Path(str(module.__file__))
    game_class = _find_class(module, class_name, path)
    if inspect.isabstract(game_class):
        missing = ", ".join(sorted(game_class.__abstractmethods__))
        raise GameError(f"{game_class.__name__} in {path} lacks the methods {missing}")
    return game_class(**_arguments(game_class, options))


def _arguments(game_class: type[Game], options: dict[str, str]) -> dict[str, object]:
    """The options as numbers or booleans, except where the parameter's default is text."""
    arguments: dict[str, object] = {name: _typed(text) for name, text in options.items()}
    signature = inspect.signature(game_class)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "no options"
        raise ValueError(f"{game_class.__name__} {error}; it takes {takes}") from None
    for name, parameter in signature.parameters.items():
        if type(parameter.default) is str and name in options:
            arguments[name] = options[name]
        elif type(parameter.default) in (bool, int, float) and isinstance(arguments.get(name), str):
            raise ValueError(f"{name} must be like {parameter.default}, not {options[name]!r}")
    return arguments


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
