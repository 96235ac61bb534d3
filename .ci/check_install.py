"""Tries an installed pymcts as a new user would: train, play, engine, serve and a plug-in.

python .ci/check_install.py SOURCE   # a wheel, an sdist or a git URL, in a new environment
python .ci/check_install.py          # the pymcts that this Python already has
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parents[1]
TINY_RUN = ["--iterations", "1", "--set", "evaluation.reference=none", "--threads", "1"]
ON_CPU = ["--device", "cpu"]  # GitHub's Macs report a GPU that cannot allocate.
RUNTIME = "runtime: torch" if sys.platform == "win32" else "runtime: native"  # MSVC builds none.


def install(source: str, folder: Path) -> Path:
    """Returns the new environment's Python. It has no extra but `web`."""
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-compile"]
    url = source if "://" in source else Path(source).resolve().as_uri()
    wanted = url, "pymcts[web]"  # Older pips refuse `pymcts[web] @ git+file:///path`.
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", *wanted], check=True)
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
    run("pymcts", "train", "tictactoe", "--out", "run", *TINY_RUN, *ON_CPU, expect=RUNTIME)
    run("pymcts", "play", "tictactoe", "run:8", "--seat", "1", keys="q\n", expect="Seat 0 plays")
    run("pymcts", "play", "connect4", "connect4:8", "--seat", "1", expect="Seat 0 plays")
    run("pymcts", "engine", "chess", "chess:8", keys="uci\ngo nodes 8\n", expect="bestmove")
    run("pymcts", "engine", "go:size=9", "go9:8", keys="7 genmove b\n", expect="=7 ")
    run("pymcts", "tsp", "solve", "square.csv", "--json", expect='"length": 14')
    try_the_page([python.with_name("pymcts"), "serve", "tictactoe", "--port", "0"], environment)


def try_the_page(command: list[str | Path], environment: dict[str, str]) -> None:
    print("$ pymcts", *command[1:], flush=True)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1].rstrip("/")
            fetch = build_opener(ProxyHandler({})).open
            page = fetch(url, timeout=60).read().decode()
            files = re.findall(r'(?:src|href)="/?([\w/]+\.(?:js|css))"', page)
            if not files or not all(fetch(f"{url}/{name}", timeout=60).read() for name in files):
                sys.exit(f"{page}\nexpected scripts and styles above")
        finally:
            server.terminate()


def main(source: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try_out(install(source, folder / "env") if source else Path(sys.executable), folder)
    print(f"{source or 'pymcts'} works")


if __name__ == "__main__":
    main(*sys.argv[1:])
