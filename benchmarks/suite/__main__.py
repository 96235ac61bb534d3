import argparse
import importlib
import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks import suite
from benchmarks.suite.race import Row

PARTS = ["trivial", "net", "growth"]


def main() -> None:
    from benchmarks.suite.report import write_report  # which the contenders' processes never need

    parser = argparse.ArgumentParser(
        "python -m benchmarks.suite",
        description=suite.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}, report")
    parser.add_argument("--alphazero-gomoku", type=Path, metavar="CHECKOUT")
    parser.add_argument("--out", type=Path, default=Path("runs/suite"), metavar="FOLDER")
    options = parser.parse_args()
    checkout, parts = options.alphazero_gomoku, options.parts or PARTS
    if unknown := set(parts) - {*PARTS, "report"}:
        parser.error(f"there is no part {min(unknown)}")
    if checkout is None and "net" in parts:
        parser.error("the part net needs --alphazero-gomoku")
    if checkout and not (checkout / "mcts_alphaZero.py").is_file():
        parser.error(f"{checkout} is no checkout of AlphaZero_Gomoku")

    options.out.mkdir(parents=True, exist_ok=True)
    files = {part: options.out / f"{part}.json" for part in PARTS}
    for part in (part for part in PARTS if part in parts):
        start = time.monotonic()
        rows = importlib.import_module(f"benchmarks.suite.{part}").measure(checkout)
        files[part].write_text(json.dumps([asdict(row) for row in rows], indent=1))
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)

    stored = [json.loads(file.read_text()) for file in files.values() if file.exists()]
    if not stored:
        parser.error(f"{options.out} holds no measurements")
    print(write_report([Row(**row) for rows in stored for row in rows], options.out))


if __name__ == "__main__":
    main()
