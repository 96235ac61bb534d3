"""The original's files of training examples, which are pickles."""

import pickle
import sys
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np

from pymcts._support.files import write_atomically
from pymcts.errors import FileError

_PLAIN_DATA = {
    "_codecs": {"encode"},
    "builtins": {"bytearray", "complex", "frozenset", "object", "set"},
    "collections": {"OrderedDict", "deque"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}
_ADVICE = "If you trust the file, set the coach's trainExamplesHistory to pickle.load(file)"


class _ExampleReader(pickle.Unpickler):
    """Admits containers, arrays, and classes from the game's own packages: a board may be one."""

    def __init__(self, file: IO[bytes], packages: Collection[str]) -> None:
        super().__init__(file)
        self._packages = set(packages) - sys.stdlib_module_names - {"numpy", "pymcts", "torch"}

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if name in _PLAIN_DATA.get(module, ()):
            return super().find_class(module, name)
        found = getattr(sys.modules.get(module), name, None)
        if isinstance(found, type) and _package(found) in self._packages:
            return found
        raise pickle.UnpicklingError(
            f"it names {module}.{name}, which is not part of the game. {_ADVICE}"
        )


class _DryRun(_ExampleReader):
    """A first pass that builds nothing, and checks each dtype: NumPy crashes on a damaged one."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if found is np.ndarray:
            # NumPy's pickles pass this class on, and never call it. None refuses a call, which
            # could turn raw bytes into pointers.
            return None
        return _CheckedDtype if found is np.dtype else _Inert


class _CheckedDtype:
    def __init__(self, code: str, *_: Any) -> None:
        self._dtype = np.dtype(code)
        if self._dtype.kind not in "biufcSU":
            raise pickle.UnpicklingError(f"an array holds neither numbers nor text. {_ADVICE}")

    def __setstate__(self, state: Any) -> None:
        if state != self._dtype.newbyteorder(state[1]).__reduce__()[2]:
            raise pickle.UnpicklingError("an array's dtype is damaged")


class _Inert:
    """Accepts whatever a pickle does to an object, and keeps nothing."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    __setstate__ = __setitem__ = extend = __init__


def write_examples(path: Path, history: Any) -> None:
    write_atomically(path, pickle.dumps(history))


def read_examples(path: Path, game: Any) -> list[Any]:
    packages = [_package(kind) for kind in (*type(game).__mro__, type(game.getInitBoard()))]
    try:
        with path.open("rb") as file:
            _DryRun(file, packages).load()
            file.seek(0)
            history = _ExampleReader(file, packages).load()
    except Exception as error:  # The kind of error depends on where the damage is.
        raise FileError(f"cannot read the examples in {path}: {error}") from error
    if not isinstance(history, list):
        raise FileError(f"{path} holds a {type(history).__name__}, not a list of iterations")
    return history


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]
