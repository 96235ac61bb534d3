"""Gaps of each way to solve the TSP, with sampling and search at equal time.

    python benchmarks/tsp.py DATA [--model RUN] [--cities 50] [--seconds 0.25 1] [--tsplib eil51]

DATA is the folder that make_tsp_references.py writes.
"""

import argparse
import csv
import time
from pathlib import Path

import numpy as np

from pymcts import tsp
from pymcts.tsp.config import ValidationSet, read_sets
from pymcts.tsp.solver import BUDGETED, METHODS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, help="by default, the bundled one")
    parser.add_argument("--cities", type=int, default=50, help="which uniform set")
    parser.add_argument("--instances", type=int, help="use only the first so many")
    parser.add_argument("--tsplib", nargs="+", metavar="NAME", help="in place of a uniform set")
    parser.add_argument("--seconds", type=float, nargs="+", default=[0.25, 1], help="an instance")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--singly", action="store_true", help="no batching across instances")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()

    problems, references = load(options)
    policy = tsp.load_policy(options.model)
    tsp.solve(problems[0], policy, method="greedy")  # torch's first call is slow
    print("| Method | Seconds each | CPU seconds each | Mean gap | Standard error | At reference |")
    print("|---|---|---|---|---|---|")
    runs = [(method, None) for method in options.methods if method not in BUDGETED]
    runs += [(m, seconds) for seconds in options.seconds for m in options.methods if m in BUDGETED]
    for method, seconds in runs:
        began = np.array([time.perf_counter(), time.process_time()])
        settings = {"method": method, "seconds": seconds, "threads": options.threads}
        if options.singly:
            found = [tsp.solve(problem, policy, **settings) for problem in problems]
        else:
            found = tsp.solve_many(problems, policy, **settings)
        wall, cpu = ([time.perf_counter(), time.process_time()] - began) / len(problems)
        gaps = 100 * (np.array([solution.length for solution in found]) / references - 1)
        each = " " + ", ".join(f"{gap:.2f}" for gap in gaps) if options.tsplib else ""
        print(
            f"| {method} | {wall:.3f} | {cpu:.3f} | {gaps.mean():.4f}% "
            f"| {gaps.std() / len(gaps) ** 0.5:.4f} | {(gaps < 1e-4).sum()} of {len(gaps)} |{each}",
            flush=True,
        )


def load(options: argparse.Namespace) -> tuple[list[tsp.Problem], list[float]]:
    if options.tsplib:
        folder = options.data / "tsplib"
        rows = csv.DictReader((folder / "optima.tsv").read_text().splitlines(), delimiter="\t")
        optima = {row["name"]: float(row["optimum"]) for row in rows}
        problems = [tsp.read_problem(folder / f"{name}.tsp") for name in options.tsplib]
        return problems, [optima[name] for name in options.tsplib]
    sets = {each["cities"]: each for each in read_sets(options.data / "tsp" / "uniform.json")}
    chosen, first = ValidationSet(**sets[options.cities]), slice(options.instances)
    return [tsp.Problem(cities) for cities in chosen.coordinates()[first]], chosen.lengths[first]


if __name__ == "__main__":
    main()
