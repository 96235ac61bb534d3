"""Makes the figures of docs/benchmarks.md again, by running the commands that it shows.

    python benchmarks/figures.py [SECTION ...]

A section is named by any part of its heading. All of them together take hours.
A command is left out, and listed at the end, if it needs a variable that is not set.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def commands(page: str) -> Iterator[tuple[str, str]]:
    """Each with the heading that it stands under."""
    for section in page.split("\n## ")[1:]:
        for block in re.findall(r"^```\n(.*?)^```", section, re.MULTILINE | re.DOTALL):
            yield from ((section.partition("\n")[0], line) for line in block.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", default=[""])
    names = parser.parse_args().sections
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    chosen = [x for x in commands(page) if any(name.lower() in x[0].lower() for name in names)]
    if not chosen:
        parser.error("no heading with commands has those words")
    missing = []
    for heading, command in chosen:
        if unset := sorted({*re.findall(r"\$([A-Z_]+)", command)} - {*os.environ}):
            missing.append(f"Needs {' and '.join(unset)}: {command}")
            continue
        print(f"\n== {heading}: {command}", flush=True)
        if subprocess.run(command, shell=True, cwd=ROOT, check=False).returncode:
            missing.append(f"Failed: {command}")
    sys.exit("\n".join(missing) or None)


if __name__ == "__main__":
    main()
