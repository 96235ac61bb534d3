"""OpenSpiel's C++ search, through a driver compiled against the headers in its wheel."""

import ctypes
import functools
import hashlib
import os
import subprocess
from importlib import metadata
from pathlib import Path

import platformdirs
import pyspiel

from benchmarks.suite.games import SIMULATIONS, Board, Line
from benchmarks.suite.race import Done, Work


@functools.cache
def driver() -> ctypes.CDLL:
    source, module = Path(__file__).with_suffix(".cpp"), Path(pyspiel.__file__)
    key = source.read_text() + str(module) + metadata.version("open_spiel")
    folder = platformdirs.user_cache_path("pymcts", ensure_exists=True)
    library = folder / f"openspiel-{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    if not library.exists():
        headers = (".", "open_spiel/abseil-cpp", "open_spiel/json/include")
        command = [
            os.environ.get("CXX", "c++"),
            "-std=c++20",
            "-O3",
            "-DNDEBUG",
            "-shared",
            "-fPIC",
        ]
        command += [f"-isystem{module.parent / each}" for each in headers]
        aside = library.with_suffix(f".{os.getpid()}")  # since several processes may build it
        subprocess.run([*command, source, module, "-o", aside], check=True)
        aside.replace(library)
    return ctypes.CDLL(str(library))


def searches(board: Board, lines: list[Line]) -> Work:
    moves = [move for line in lines for move in (*line, -1)]
    array, search = (ctypes.c_int64 * len(moves))(*moves), driver().search

    def work() -> Done:
        done = (ctypes.c_int64 * 2)()
        search(board.openspiel_name.encode(), SIMULATIONS, array, len(moves), done)
        return Done(*done)

    return work
