"""A folder of numbered checkpoints, and an optimiser's state as tensors for them.

Listing them needs no torch, so that `serve` can follow a run without it.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pymcts._support.files import NewerFormatError
from pymcts.errors import FileError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

    from pymcts.nn.storage.tensors import TensorFile

log = logging.getLogger("pymcts")


class Checkpoints:
    """Files of one kind, named by iteration."""

    def __init__(self, folder: Path, kind: str = "checkpoint") -> None:
        self.folder = folder
        self.kind = kind

    def path(self, iteration: int) -> Path:
        return self.folder / f"{iteration:06}.safetensors"

    def iterations(self) -> list[int]:
        """A user's own copy, under any name that `path` does not give, is left alone."""
        paths = [path for path in self.folder.glob("*.safetensors") if path.stem.isdecimal()]
        return sorted(int(path.stem) for path in paths if path == self.path(int(path.stem)))

    def save(
        self, iteration: int, tensors: Mapping[str, Tensor], info: Mapping[str, object]
    ) -> None:
        from pymcts.nn.storage.tensors import TensorFile

        TensorFile(self.kind, tensors, info).write(self.path(iteration))

    def load(self, iteration: int) -> TensorFile:
        from pymcts.nn.storage.tensors import TensorFile

        return TensorFile.read(self.path(iteration), self.kind)

    def newest(self) -> TensorFile | None:
        """The newest whole file, after a warning for each damaged one. None if there are none."""
        iterations = self.iterations()
        for iteration in reversed(iterations):
            try:
                return self.load(iteration)
            except NewerFormatError:
                raise
            except FileError as error:
                if iteration == iterations[0]:
                    raise FileError(f"{error}, and there is no earlier {self.kind}") from error
                log.warning("%s; using the %s before it", error, self.kind)
        return None

    def prune(self, keep: int, spare: Collection[int] = ()) -> None:
        """Deletes all but the newest `keep` (at least 1) and those in `spare`."""
        for iteration in self.iterations()[: -max(keep, 1)]:
            if iteration not in spare:
                self.delete(iteration)

    def delete(self, iteration: int) -> None:
        """Windows keeps a file that some program has open. The next pruning tries again."""
        with suppress(PermissionError):
            self.path(iteration).unlink()


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    """Moments and step counts. Rates and decay are left to the configuration."""
    return {
        f"{index}.{name}": value
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
        if value is not None
    }


def restore_optimizer(optimizer: Optimizer, tensors: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split(".", 1)
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    # Fused optimisers walk memory in order, so each moment needs its parameter's strides.
    for parameter, moments in optimizer.state.items():
        for name, value in moments.items():
            if value.dim():
                moments[name] = parameter.detach().clone().copy_(value)
