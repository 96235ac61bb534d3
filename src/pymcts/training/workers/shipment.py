"""A game, and the user's own modules, for a machine that cannot see the trainer's files."""

import pickle
import site
import sys
import sysconfig
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pymcts.training.workers.packed_game import PackedGame


@dataclass(frozen=True)
class Shipment:
    files: dict[str, bytes]
    """By relative path."""
    game: bytes
    """A pickled `PackedGame`."""

    @classmethod
    def of(cls, game: PackedGame) -> "Shipment":
        return cls(_own_modules(), pickle.dumps(game))

    def install(self, folder: Path) -> None:
        """Writes the files into `folder`, where imports look first from now on."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        sys.path.insert(0, str(folder))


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
