"""Compiles and loads games written in C++."""

import ctypes
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from pymcts import _core
from pymcts.errors import FileError, GameError

# On Windows the link is static, because ctypes would not find MinGW's own libraries.
_LINKING = ("-shared", "-fvisibility=hidden", "-static" if os.name == "nt" else "-fPIC")
# Machines of different kinds may share one cache, so there is no -march=native. Fused multiply-add
# is off, as it is in the engine, so that all machines round alike.
_FLAGS = ("-xc++", "-std=c++20", "-O3", "-ffp-contract=off", *_LINKING)
_INCLUDE = re.compile(rb'#\s*include\s*"([^"\n\0]+)"')
_MAX_ERROR_LINES = 40

_loaded: dict[Path, bytes] = {}  # the digest of each library that this process has opened


def get_include() -> str:
    """The folder to pass to a compiler's -I, so that it finds <pymcts/plugin.h>."""
    return str(Path(_core.__file__).parent / "include")


def compiled(source: Path) -> Path:
    """The library built from `source`, an absolute path. Compiles it unless it is in the cache."""
    cache = Path(os.environ.get("PYMCTS_CACHE") or platformdirs.user_cache_dir("pymcts")).absolute()
    try:
        library = cache / f"{_digest(source)}.so"
        if not library.exists():
            cache.mkdir(parents=True, exist_ok=True)
            # Built aside and renamed: other processes may be compiling or loading the same game.
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _compile(source, Path(scratch, library.name)).replace(library)
    except OSError as error:
        raise FileError(f"cannot compile {source} into the cache {cache}: {error}") from error
    return library


def load_library(library: bytes, path: Path) -> int:
    """As `load_table`, from `path` if that still holds this library, and otherwise from a copy."""
    with suppress(OSError):  # Another machine has no such file.
        if path.read_bytes() == library:
            return load_table(path)
    return _load_copy(library, path.name)


@functools.cache
def _load_copy(library: bytes, name: str) -> int:
    """The file is deleted once it is loaded, where the system allows, as a worker may be killed."""
    with tempfile.TemporaryDirectory(prefix="pymcts-", ignore_cleanup_errors=True) as folder:
        Path(folder, name).write_bytes(library)
        return load_table(Path(folder, name))


def load_table(library: Path) -> int:
    """The address of the library's GameTable. The library stays loaded for good."""
    try:
        export = _open(library).pymcts_game_table
    except OSError as error:
        raise GameError(f"cannot load the plug-in: {error}") from None
    except AttributeError:
        raise GameError(
            "the plug-in exports no game; end its source with PYMCTS_EXPORT_GAME(YourGame)"
        ) from None
    export.restype = ctypes.c_void_p
    address: int = export()
    version = ctypes.c_uint32.from_address(address).value
    if not _core.OLDEST_TABLE_VERSION <= version <= _core.TABLE_VERSION:
        raise GameError(
            f"{library} has game table version {version}, and this pymcts reads version "
            f"{_core.TABLE_VERSION}; compile it again with the headers in {get_include()}"
        )
    return address


def _open(library: Path) -> ctypes.CDLL:
    """Refuses a file that has changed since it was loaded: the system would keep the old code."""
    digest = hashlib.sha256(library.read_bytes()).digest()
    opened = ctypes.CDLL(str(library))
    if _loaded.setdefault(library, digest) != digest:
        raise GameError(
            f"{library} has changed since this process loaded it; restart Python, or rename it"
        )
    return opened


def _digest(source: Path) -> str:
    """Covers all that decides the library: the source, what it includes, and how it is built."""
    recipe = (sys.platform, platform.machine(), os.environ.get("CXX"), _FLAGS)
    digest = hashlib.sha256(repr(recipe).encode())
    files = [source, *sorted(Path(get_include()).rglob("*.h"))]
    for file in files:  # grows as includes are found
        text = file.read_bytes()
        digest.update(hashlib.sha256(text).digest())
        for name in _INCLUDE.findall(text):
            included = (file.parent / os.fsdecode(name)).resolve()
            if included not in files and included.is_file():
                files.append(included)
    return digest.hexdigest()[:32]


def _compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CXX", "").replace(os.sep, "/"))  # not as escapes
    except ValueError as error:
        raise GameError(f"CXX is no command: {error}") from None
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    problem = f"CXX names {chosen[0]!r}, which was not found" if chosen else "none was found"
    raise GameError(
        f"a C++ game needs a C++20 compiler, and {problem}; install g++ or clang++, "
        "set CXX, or load a prebuilt library"
    )


def _compile(source: Path, library: Path) -> Path:
    if source.name.startswith("@"):  # g++ would read options from the file named by the rest
        raise ValueError(f"rename {source}: compilers misread a name that starts with @")
    # No shell, and only absolute paths, so that no file name reads as an option.
    command = [*_compiler(), *_FLAGS, "-I", get_include(), str(source), "-o", str(library)]
    run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if run.returncode != 0:
        report = "\n".join(run.stderr.splitlines()[:_MAX_ERROR_LINES])
        raise GameError(f"{source} does not compile:\n{report}")
    return library
