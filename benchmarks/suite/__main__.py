import argparse
import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from benchmarks import suite
from benchmarks.suite.measure import Row, run_part
from benchmarks.suite.report import write_report

PARTS = ["trivial", "trivial_peers", "net", "net_torch", "net_busy", "net_peers", "mctx", "growth"]
NEED_THE_NET = {part for part in PARTS if part.startswith("net")}


def main() -> None:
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
    if checkout is None and (needy := NEED_THE_NET & set(parts)):
        parser.error(f"the part {min(needy)} needs --alphazero-gomoku")
    if checkout and not (checkout / "mcts_alphaZero.py").is_file():
        parser.error(f"{checkout} is no checkout of AlphaZero_Gomoku")

    options.out.mkdir(parents=True, exist_ok=True)
    files = {part: options.out / f"{part}.json" for part in PARTS}
    for part in (part for part in PARTS if part in parts):
        start = time.monotonic()
        # A fresh process, so that no part inherits the threads of JAX or OpenMP.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows = process.submit(run_part, part, checkout).result()
        files[part].write_text(json.dumps([asdict(row) for row in rows], indent=1))
        print(f"{part} took {time.monotonic() - start:.0f} s", file=sys.stderr)

    stored = [json.loads(file.read_text()) for file in files.values() if file.exists()]
    if not stored:
        parser.error(f"{options.out} holds no measurements")
    print(write_report([Row(**row) for rows in stored for row in rows], options.out))


if __name__ == "__main__":
    main()
