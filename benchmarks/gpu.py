"""`make gpu`: builds pymcts, tries it on this machine's GPU, and writes one report.

It needs no network, since it builds with the packages that this Python has. A missed target is
only reported, and a step that fails makes the exit status 1. gpu_steps.py has the steps.
"""

import argparse
import math
import os
import platform
import re
import shutil
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

from gpu_report import ROOT, Report
from gpu_steps import STEPS, Steps

SITE = ROOT / "build" / "gpu" / "site"
BUNDLED_GO = "go9"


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
    versions = f"Python {platform.python_version()}, torch {torch.__version__}"
    return str(device), f"{card}; {system}; {versions}"


def missing_packages() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    wanted = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    names = [re.split(r"[<>=]", each)[0] for each in (*wanted, "pip", "pytest", "pytest-timeout")]
    return [name for name in names if not any(metadata.distributions(name=name))]


def build(report: Report) -> bool:
    """Every later command imports what this builds."""
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SITE), os.getenv("PYTHONPATH")]))
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    places = "--upgrade", "--target", SITE, "--config-settings", "build-dir=build/gpu/module"
    return report.step("Build", 300, "-m", "pip", "install", *offline, *places, ".", shown=1).passed


# The steps run in the project's root, so these make their paths absolute.


def solved_folder(text: str) -> Path:
    if not any(Path(text).glob("*.tsv")):
        raise argparse.ArgumentTypeError(f"{text} holds no .tsv file")
    return Path(text).absolute()


def usual_solved_folder() -> Path | None:
    data = os.getenv("PYMCTS_DATA")
    folder = Path(data or "", "connect4").absolute()
    return folder if data and any(folder.glob("*.tsv")) else None


def model(text: str) -> str:
    if text == BUNDLED_GO:
        return text
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return str(Path(text).absolute())


def program(text: str) -> str:
    if (found := shutil.which(text)) is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return str(Path(found).absolute())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--only", nargs="+", choices=STEPS, default=STEPS, help="the steps to run after the build")
    add("--device", help="by default, the first accelerator")
    add("--out", type=Path, default=ROOT / "runs" / "gpu-report.md")
    add("--minutes", type=float, default=math.inf, help="a limit for all the steps together")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for all self-play")
    add(
        "--solved",
        type=solved_folder,
        default=usual_solved_folder(),
        metavar="FOLDER",
        help="solved positions of Connect Four; by default, $PYMCTS_DATA/connect4",
    )
    add(
        "--go-opponent",
        type=model,
        default=BUNDLED_GO,
        metavar="FILE",
        help=f"a model; by default, the bundled {BUNDLED_GO}",
    )
    add(
        "--peer-python",
        type=program,
        default=sys.executable,
        metavar="PYTHON",
        help="one that has jax, mctx and pgx; by default, this one",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    device, machine = find_device(options.device)
    if missing := missing_packages():
        sys.exit(f"make gpu: {sys.executable} lacks {', '.join(missing)}; install them first")

    chosen = [name for name in STEPS if name in options.only]
    heading = f"# pymcts on {device}\n\n{machine}. Steps: {', '.join(chosen)}."
    changes = f" With {', '.join(options.set)}." if options.set else ""
    report = Report(options.out, heading + changes, 60 * options.minutes)
    if build(report):
        with tempfile.TemporaryDirectory() as runs:
            steps = Steps(
                report=report,
                device=device,
                runs=Path(runs),
                settings=options.set,
                solved=options.solved,
                go_opponent=options.go_opponent,
                peer_python=options.peer_python,
            )
            for name in chosen:
                getattr(steps, name)()
    report.finish()
    print(f"The report is in {options.out}")
    sys.exit(1 if report.failed else 0)


if __name__ == "__main__":
    main()
