"""The Ray actor. This module travels by value and imports pymcts late, so that a node with
another version, or with none, can still say so."""

import atexit
import pickle
import shutil
import socket
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any


class Actor:
    def prepare(
        self, version: str, shipment: bytes, threads: int, device: str, runtime: Any
    ) -> Any:
        """None once it can play. Otherwise a message, or the Failure of making the game."""
        installed = next((each.version for each in metadata.distributions(name="pymcts")), None)
        if installed != version:
            has = f"pymcts {installed}" if installed else "no pymcts"
            return f"the Ray node {socket.gethostname()} has {has}, and the trainer has {version}"

        import torch

        from pymcts.training.workers.jobs import Bench
        from pymcts.training.workers.remote import Failure

        torch.set_num_threads(threads)
        folder = tempfile.mkdtemp(prefix="pymcts-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        try:
            self._bench = Bench(
                pickle.loads(shipment).unpack(Path(folder)), threads, device, runtime
            )
        except Exception as error:
            return Failure.of(error)
        return None

    def ping(self) -> None:
        """Answers only if it is alive."""

    def play(self, part: Any, *parcels: bytes) -> Any:
        from pymcts.training.workers.remote import run_part

        return run_part(self._bench, part, parcels)
