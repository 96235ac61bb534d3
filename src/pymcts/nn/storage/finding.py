"""From the name of a run, a file or a bundled model to its file."""

import os
from pathlib import Path

from pymcts._support.files import BUNDLED
from pymcts.errors import FileError

RUN_MODEL = "model.safetensors"


def find_model(source: str | os.PathLike[str]) -> Path:
    """The file that `source` stands for. A run or a file comes before a bundled name."""
    path = Path(source)
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.safetensors"))}
    for candidate in (path / RUN_MODEL, path, bundled.get(os.fspath(source))):
        if candidate and os.path.isfile(candidate):  # noqa: PTH113 (Path raises on a long name)
            return candidate
    names = f" (bundled: {', '.join(bundled)})" if bundled else ""
    raise FileError(f"{source} is not a run folder, a model file or a bundled model{names}")
