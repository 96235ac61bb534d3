"""The Ray actor.

This module travels by value and imports pymcts late, so that a node with another version, or with
none, can still say so.
"""

import pickle
import socket
import sys
from collections.abc import Sequence
from importlib import abc, metadata, util
from importlib.machinery import ModuleSpec
from typing import Any


class _Sources(abc.MetaPathFinder, abc.SourceLoader):  # type: ignore[misc]
    """Imports the user's modules from memory. Files would stay behind when the actor is killed."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        if self.get_filename(fullname) in self._files:
            return util.spec_from_loader(fullname, self)
        is_folder = any(name.startswith(fullname.replace(".", "/") + "/") for name in self._files)
        return ModuleSpec(fullname, None, is_package=True) if is_folder else None

    def get_filename(self, fullname: str) -> str:
        stem = fullname.replace(".", "/")
        return package if (package := f"{stem}/__init__.py") in self._files else f"{stem}.py"

    def get_data(self, path: str) -> bytes:
        if path not in self._files:
            raise FileNotFoundError(path)
        return self._files[path]


class Actor:
    def prepare(self, version: str, payload: tuple[bytes, dict[str, bytes]]) -> str | None:
        """None once it can play, and otherwise a message.

        `payload` is a pickled `PackedLane`, and the user's modules by their relative paths.
        """
        installed = next((each.version for each in metadata.distributions(name="pymcts")), None)
        if installed != version:
            has = f"pymcts {installed}" if installed else "no pymcts"
            return f"the Ray node {socket.gethostname()} has {has}, and the trainer has {version}"

        import torch

        lane, modules = payload
        self._lane = pickle.loads(lane)
        torch.set_num_threads(self._lane.threads)
        sys.meta_path.insert(0, _Sources(modules))
        return None

    def ping(self) -> None:
        """Answers only if it is alive."""

    def play(self, part: Any, *evaluators: bytes) -> Any:
        from pymcts.training.lanes.remote import run_part

        return run_part(self._lane, part, evaluators)
