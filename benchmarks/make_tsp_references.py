"""Writes the reference lengths that tsp.py measures gaps against.

    pip install elkai
    python benchmarks/make_tsp_references.py runs/tsp-data

Keld Helsgaun's LKH solves the random sets, through elkai; both are for non-commercial use. The
optima of TSPLIB (Gerhard Reinelt) are the published ones. Put its .tsp files in DATA/tsplib.
"""

import argparse
import json
from pathlib import Path

import elkai
import numpy as np

from pymcts.tsp.config import ValidationSet

SETS = (
    ValidationSet(cities=20, instances=256, seed=20),
    ValidationSet(cities=50, instances=128, seed=50),
)
OPTIMA = {
    "att48": 10628,
    "eil51": 426,
    "berlin52": 7542,
    "eil76": 538,
    "rat99": 1211,
    "kroA100": 21282,
    "ch150": 6528,
    "kroA200": 29368,
    "dsj1000": 18660188,
}
SCALE = 1e6  # LKH takes whole numbers.


def shortest_length(cities: np.ndarray) -> float:
    distances = np.linalg.norm(cities[:, None] - cities, axis=-1)
    tour = elkai.DistanceMatrix(np.rint(distances * SCALE).astype(int).tolist()).solve_tsp()
    return round(float(distances[tour[:-1], tour[1:]].sum()), 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA")
    data = parser.parse_args().data
    sets = [s.model_dump() | {"lengths": [*map(shortest_length, s.coordinates())]} for s in SETS]
    optima = [f"{name}\t{length}\n" for name, length in {"name": "optimum", **OPTIMA}.items()]
    files = {"tsp/uniform.json": json.dumps(sets), "tsplib/optima.tsv": "".join(optima)}
    for name, text in files.items():
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text(text)


if __name__ == "__main__":
    main()
