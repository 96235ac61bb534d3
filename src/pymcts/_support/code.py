"""Runs a user's Python file. Only the command line or a caller names one, never a stored file."""

import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from pymcts.errors import Error, FileError


def load_callable(reference: str, example: str) -> Callable[..., Any]:
    """The class or function that `reference` names, in the form of `example`: FILE.py:NAME."""
    import cloudpickle

    found = re.fullmatch(r"(.+\.py):(\w+)", reference, re.IGNORECASE)
    if not found:
        raise ValueError(f"{reference!r} should name a file and something in it, as in {example}")
    path, name = Path(found[1]).absolute(), found[2]
    try:
        source = path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    module = run_file(path, source, module_name(path, source, "code"), FileError)
    cloudpickle.register_pickle_by_value(module)  # No other process could import it by that name.
    named: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(named):
        raise FileError(f"{path} has no class or function {name}")
    return named


def module_name(path: Path, source: bytes, kind: str) -> str:
    """A name that shadows no other module, and that changes with every edit."""
    return f"pymcts_{kind}_{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"


def run_file(path: Path, source: bytes, name: str, fault: type[Error]) -> ModuleType:
    """Runs `source` as the module `name`, unless this process has done so before."""
    if name in sys.modules:
        return sys.modules[name]
    try:
        # Not through the import system, whose cache misses an edit made within the same second.
        code = compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        raise fault(f"{path} is not valid Python: {error}") from error
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that the file can import its neighbours
    try:
        exec(code, vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
