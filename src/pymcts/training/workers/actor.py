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
        """None once it can play. Otherwise a message, or the Failure of writing the files."""
        installed = next((each.version for each in metadata.distributions(name="pymcts")), None)
        if installed != version:
            has = f"pymcts {installed}" if installed else "no pymcts"
            return f"the Ray node {socket.gethostname()} has {has}, and the trainer has {version}"

        import torch

        from pymcts.training.workers.remote import Failure, PackedBench

        torch.set_num_threads(threads)
        folder = tempfile.mkdtemp(prefix="pymcts-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        shipped = pickle.loads(shipment)
        self._bench = PackedBench(shipped.game, threads, device, runtime)
        try:
            shipped.install(Path(folder))
        except OSError as error:
            return Failure.of(error)
        return None

    def ping(self) -> None:
        """Answers only if it is alive."""

    def play(self, part: Any, *parcels: bytes) -> Any:
        from pymcts.training.workers.remote import run_packed

        return run_packed(self._bench, part, parcels)
