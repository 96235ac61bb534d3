"""A game, and the user's own modules, for a machine that cannot see the trainer's files."""

import site
import sys
import sysconfig
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle

from pymcts.games import make_game, plugin
from pymcts.games.game import Game
from pymcts.games.spec import GameSpec
from pymcts.training.workers.remote import pack


@dataclass(frozen=True)
class Shipment:
    files: dict[str, bytes]
    """By relative path."""
    game: GameSpec | bytes
    """One of `files` with its options, or the pickled game."""

    @classmethod
    def of(cls, game: Game) -> "Shipment":
        files = _own_modules()
        spec: GameSpec | None = vars(game).get("_made_from")
        if spec is None or not spec.is_file:
            return cls(files, pack(game, "game"))
        path = Path(spec.name)
        if spec.kind == "source":  # Sent compiled, so that nodes need no compiler.
            path, spec = plugin.compiled(path), replace(spec, kind="library")
        return cls(files | {path.name: path.read_bytes()}, replace(spec, name=path.name))

    def unpack(self, folder: Path) -> Game:
        """Writes the files into `folder`, where imports look first from now on."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        sys.path.insert(0, str(folder))
        if isinstance(self.game, GameSpec):
            return make_game(str(replace(self.game, name=str(folder / self.game.name))))
        game: Game = cloudpickle.loads(self.game)
        return game


def _own_modules() -> dict[str, bytes]:
    """The imported modules that no installer put there, except packages with compiled parts."""
    installed = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    packages: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not any(map(Path(file).is_relative_to, installed)):
            path, parts = Path(file), name.split(".")
            parts += ["__init__"] * (path.stem == "__init__")
            if path.is_file() and path.name.partition(".")[0] == parts[-1]:
                packages[parts[0]]["/".join(parts) + path.suffix] = path
    return {
        name: path.read_bytes()
        for package, files in packages.items()
        if package != "pymcts" and all(name.endswith(".py") for name in files)
        for name, path in files.items()
    }
