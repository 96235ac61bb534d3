"""The Ray actor.

This module travels by value and imports pymcts late, so that a node with another version, or with
none, can still say so.
"""

import atexit
import pickle
import shutil
import socket
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any


class Actor:
    def prepare(self, version: str, payload: tuple[bytes, dict[str, bytes]]) -> Any:
        """None once it can play. Otherwise a message, or the Failure of writing the files.

        `payload` is a pickled `PackedSetup`, and the user's modules by their relative paths.
        """
        installed = next((each.version for each in metadata.distributions(name="pymcts")), None)
        if installed != version:
            has = f"pymcts {installed}" if installed else "no pymcts"
            return f"the Ray node {socket.gethostname()} has {has}, and the trainer has {version}"

        import torch

        from pymcts.training.workers.remote import Failure

        setup, modules = payload
        self._setup = pickle.loads(setup)
        torch.set_num_threads(self._setup.threads)
        folder = Path(tempfile.mkdtemp(prefix="pymcts-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        try:
            for name, content in modules.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        except OSError as error:
            return Failure.of(error)
        sys.path.insert(0, str(folder))
        return None

    def ping(self) -> None:
        """Answers only if it is alive."""

    def play(self, part: Any, *evaluators: bytes) -> Any:
        from pymcts.training.workers.remote import run_part

        return run_part(self._setup, part, evaluators)
