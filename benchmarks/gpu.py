"""`make gpu`: builds pymcts, tries it on this machine's GPU, and writes one report.

It needs no network, since it builds with the packages that this Python has. The steps are cut off
so that the whole takes under eight minutes.
"""

import argparse
import csv
import os
import platform
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SITE = ROOT / "build" / "gpu" / "site"
LINES_OF_A_FAILURE = 60


class Report:
    """Runs the steps, and keeps the report on disk up to date, in case a later one hangs."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.failed: list[str] = []
        self._path, self._text = path, ""
        self._deadline = time.monotonic() + seconds

    def add(self, text: str) -> None:
        text = text.replace(str(ROOT), ".").replace(str(Path.home()), "~")
        print(text, end="\n\n", flush=True)
        self._text += f"{text}\n\n"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(self._text, encoding="utf-8")

    def step(self, title: str, seconds: float, *words: object, shown: int = 4) -> bool:
        """Runs Python with `words`. The report gets its last lines, and more if it fails."""
        print(f"{title}...", flush=True)
        began = time.monotonic()
        status, output = _run(words, min(seconds, self._deadline - began))
        if status != 0:
            self.failed.append(title)
        verdict = {0: "passed", None: "FAILED, out of time"}.get(status, f"FAILED, status {status}")
        lines = output.strip().splitlines()[-(LINES_OF_A_FAILURE if status != 0 else shown) :]
        heading = f"## {title}: {verdict} after {time.monotonic() - began:.0f} s"
        self.add("\n".join([heading, "", "```", *lines, "```"]))
        return status == 0


def _run(words: tuple[object, ...], seconds: float) -> tuple[int | None, str]:
    path = os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, words)],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that its compilers and workers can be ended with it
        )
        status = None
        try:
            status = process.wait(max(seconds, 0))
        except subprocess.TimeoutExpired:
            pass
        finally:
            if status is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        return status, output.read()


def find_device(name: str | None) -> tuple[str, str]:
    """The device, and a description of the machine. Exits with the cause if there is none."""
    try:
        import torch
    except ImportError:
        sys.exit(f"make gpu: {sys.executable} has no torch; name another with PYTHON=")
    reported = torch.accelerator.current_accelerator(check_available=True)
    if reported is None:
        sys.exit(f"make gpu: torch {torch.__version__} finds no GPU on this machine")
    device = torch.device(name or reported)
    card = device.type
    if device.type == "cuda":
        found = torch.cuda.get_device_properties(device)
        card = f"{found.name}, {found.total_memory / 2**30:.0f} GB, CUDA {torch.version.cuda}"
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return str(
        device
    ), f"{card}; {system}; Python {platform.python_version()}, torch {torch.__version__}"


def missing_packages() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    names = [re.split(r"[<>=]", each)[0] for each in (*wanted, "pip", "pytest", "pytest-timeout")]
    return [name for name in names if not any(metadata.distributions(name=name))]


@contextmanager
def busy_share(device: str, report: Report) -> Iterator[None]:
    """Adds the share of the time in which the card ran a kernel, by its driver's own count."""
    if not (device.startswith("cuda") and shutil.which("nvidia-smi")):
        yield
        report.add("The card's busy share was not measured, since that needs nvidia-smi.")
        return
    import torch

    card = f"GPU-{torch.cuda.get_device_properties(device).uuid}"
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop=1"]
    with subprocess.Popen(["nvidia-smi", "-i", card, *query], stdout=subprocess.PIPE) as watcher:
        try:
            yield
        finally:
            watcher.terminate()
        shares = [int(line) for line in watcher.communicate()[0].split() if line.isdigit()]
    if shares:
        mean, median = statistics.mean(shares), statistics.median(shares)
        report.add(
            f"The card was busy {mean:.0f}% of that run, and {median:.0f}% of its median second."
        )
    else:
        report.add("The card's busy share was not measured, since nvidia-smi gave none.")


def elo_table(run: Path) -> str:
    with (run / "metrics.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row.get("elo")]
    lines = ["| Minutes | Games | Elo above the untrained net (95% interval) |", "|--:|--:|--:|"]
    for row in rows:
        elo = "{:+.0f} ({:+.0f} to {:+.0f})".format(
            *(float(row[f"elo{end}"]) for end in ("", "_low", "_high"))
        )
        lines.append(f"| {float(row['seconds']) / 60:.1f} | {int(row['games']):,} | {elo} |")
    return "\n".join(lines) if rows else "The run was too short for an Elo rating."


def try_everything(report: Report, device: str, runs: Path, settings: list[str]) -> None:
    def train(title: str, seconds: float, game: str, out: str, *words: object) -> bool:
        changes = [word for setting in settings for word in ("--set", setting)]
        options = "--out", runs / out, "--device", device, *changes
        return report.step(title, seconds, "-m", "pymcts", "train", game, *options, *words)

    os.environ["PYMCTS_TEST_DEVICE"] = device
    cases = sorted(ROOT.glob("tests/devices/*_cases.py"))
    report.step("Device tests", 120, "-m", "pytest", "-q", "--tb=short", *cases, shown=1)
    with busy_share(device, report):
        has_trained = train(
            "Connect Four, the plain command", 130, "connect4", "plain", "--minutes", 1
        )
    if has_trained:
        report.add(elo_table(runs / "plain"))
    speed = "benchmarks/device_speed.py", device, *settings
    report.step("Evaluations a second", 90, *speed, shown=6)

    few = "--iterations", 2, "--set", "self_play.games=128"
    train("A Python game, in processes", 45, "examples/hex.py:Hex", "python", *few)
    own = "--net", "examples/transformer.py:Net", "--loss", "examples/transformer.py:loss"
    train("A net and a loss of one's own", 30, "tictactoe", "own", *own, *few)
    tsp = "--out", runs / "tsp", "--epochs", 1, "--set", "batches=4", "--set", f"device={device}"
    report.step("The travelling salesman", 30, "-m", "pymcts", "tsp", "train", *tsp)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="by default, the first accelerator")
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "gpu-report.md")
    parser.add_argument("--minutes", type=float, default=7.8, help="for all the steps")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="for every training"
    )
    options = parser.parse_args()
    report = Report(options.out, 60 * options.minutes)
    device, machine = find_device(options.device)
    if missing := missing_packages():
        sys.exit(f"make gpu: {sys.executable} lacks {', '.join(missing)}; install them first")

    changes = f" With {', '.join(options.set)}." if options.set else ""
    report.add(f"# pymcts on {device}\n\n{machine}.{changes}")
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    places = "--upgrade", "--target", SITE, "--config-settings", "build-dir=build/gpu/module"
    if report.step("Build", 300, "-m", "pip", "install", *offline, *places, ".", shown=1):
        with tempfile.TemporaryDirectory() as runs:
            try_everything(report, device, Path(runs), options.set)
    report.add(f"Failed: {'; '.join(report.failed)}." if report.failed else "Every step passed.")
    print(f"The report is in {options.out}")
    sys.exit(1 if report.failed else 0)


if __name__ == "__main__":
    main()
