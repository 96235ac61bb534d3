"""Tries an installed pymcts as a new user would: trains, plays, and compiles a plug-in.

python .ci/check_install.py SOURCE   # a wheel, an sdist or a git URL, in a new environment
python .ci/check_install.py          # the pymcts that this Python already has
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TINY_RUN = ["--iterations", "1", "--set", "evaluation.reference=none", "--threads", "1"]
ON_CPU = ["--device", "cpu"]  # GitHub's Macs report a GPU that cannot allocate.


def install(source: str, folder: Path) -> Path:
    """Returns the new environment's Python. It has no extras."""
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", source], check=True)
    return python


def try_out(python: Path, folder: Path) -> None:
    environment = os.environ | {"PYMCTS_CACHE": str(folder / "cache"), "PYTHONUTF8": "1"}
    environment.pop("PYTHONPATH", None)

    def run(program: str, *arguments: str, expect: str, keys: str = "") -> None:
        print("$", program, *arguments, flush=True)
        done = subprocess.run(
            [python.with_name(program), *arguments],
            cwd=folder,
            env=environment,
            input=keys,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            timeout=600,
        )
        if done.returncode != 0 or expect not in done.stdout:
            sys.exit(f"{done.stdout}\nexit status {done.returncode}; expected {expect!r} above")

    shutil.copy(ROOT / "examples" / "hex.cpp", folder)
    (folder / "square.csv").write_text("x,y\n0,0\n3,4\n3,0\n0,4\n")
    run(python.name, "-c", "import pymcts; print(pymcts.__file__)", expect="site-packages")
    if sys.platform != "win32":  # where the extension's compiler cannot build plug-ins
        run("pymcts", "check", "hex.cpp:size=4", "--games", "5", expect="Audit: no fault")
    run("pymcts", "train", "tictactoe", "--out", "run", *TINY_RUN, *ON_CPU, expect="run")
    run("pymcts", "play", "tictactoe", "run:8", "--seat", "1", keys="q\n", expect="Seat 0 plays")
    run("pymcts", "play", "connect4", "connect4:8", "--seat", "1", expect="Seat 0 plays")
    run("pymcts", "tsp", "solve", "square.csv", "--json", expect='"length": 14')


def main(source: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try_out(install(source, folder / "env") if source else Path(sys.executable), folder)
    print(f"{source or 'pymcts'} works")


if __name__ == "__main__":
    main(*sys.argv[1:])
