"""`solve` on Taillard's flow shops, and a `Problem` beside treequest's AB-MCTS.

python benchmarks/one_player.py shops --seconds 10
python benchmarks/one_player.py trees --seconds 1
python benchmarks/one_player.py problems --calls 300     # needs `pip install treequest`
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pymcts
from pymcts.solving.completion import Maximum

SHOP = Path(__file__).parents[1] / "examples" / "flow_shop.cpp"
# The seeds and the shortest makespans of Taillard's ten instances with 20 jobs and 5 machines.
OPTIMA = {873654221: 1278, 379008056: 1359, 1866992158: 1081, 216771124: 1293, 495070989: 1235}
OPTIMA |= {402959317: 1195, 1369363414: 1234, 2021925980: 1206, 573109518: 1230, 88325120: 1108}


def report_gap(name: str, best_total: Callable[[pymcts.Game], float]) -> None:
    totals = [best_total(pymcts.make_game(f"{SHOP}:seed={seed}")) for seed in OPTIMA]
    gaps = [-total / optimum - 1 for total, optimum in zip(totals, OPTIMA.values(), strict=True)]
    print(f"{name}: {statistics.fmean(gaps):.2%} over the optimum, which {gaps.count(0)} reach")


def shops(options: argparse.Namespace) -> None:
    limits = {"seconds": options.seconds, "seed": options.seed, "threads": options.threads}
    report_gap("solve", lambda game: pymcts.solve(game, **limits).total)


def trees(options: argparse.Namespace) -> None:
    """With the maximum backup, the root's value is the best that any rollout has met."""

    def best_met(game: pymcts.Game, stages: int, width: float) -> float:
        config = pymcts.SearchConfig(
            None, rule=Maximum(width=width), seconds=options.seconds / stages
        )
        mcts = pymcts.MCTS(game, config=config, seed=options.seed, threads=1)
        results = [mcts.search(game.initial_state())]
        while len(results) < stages:
            mcts.advance(results[-1].action)
            results.append(mcts.search())
        return max(result.value for result in results)

    for name, stages in ("one tree", 1), ("move by move", 15):
        for width in 100, 1000:
            report_gap(f"{name}, width {width}", lambda x, n=stages, w=width: best_met(x, n, w))


# Each task gives a child of its parent, which is None at the root, and a score from 0 to 1.


def sampling(parent: Any, rng: np.random.Generator) -> tuple[Any, float]:
    """A parent makes no difference."""
    return (), rng.beta(2, 5)


def refining(parent: Any, rng: np.random.Generator) -> tuple[Any, float]:
    """Small steps towards a point."""
    point = rng.normal(0, 0.5, 8) if parent is None else parent + rng.normal(0, 0.1, 8)
    return point, math.exp(-point @ point)


def ceilings(parent: Any, rng: np.random.Generator) -> tuple[Any, float]:
    """Each first draft has a hidden limit, which refining approaches."""
    if parent is None:
        ceiling, level = rng.beta(2, 3), rng.uniform(0.2, 0.6)
    else:
        ceiling, level = parent[0], float(np.clip(parent[1] + rng.normal(0, 0.15), 0, 1))
    return (ceiling, level), ceiling * level


def decaying(parent: Any, rng: np.random.Generator) -> tuple[Any, float]:
    """Refining nearly always does harm."""
    score = rng.beta(2, 4) if parent is None else np.clip(parent + rng.normal(-0.08, 0.05), 0, 1)
    return score, float(score)


def problems(options: argparse.Namespace) -> None:
    import treequest

    def ours(task: Any, rng: np.random.Generator, seed: int) -> float:
        problem = pymcts.Problem(None, lambda states: [task(state, rng) for state in states])
        return pymcts.solve(problem, simulations=options.calls, seed=seed).total

    def theirs(task: Any, rng: np.random.Generator, seed: int, kind: str) -> float:
        np.random.seed(seed)
        search = treequest.ABMCTSA(dist_type=kind)
        tree = search.init_tree()
        for _ in range(options.calls):
            tree = search.step(tree, {"task": lambda state: task(state, rng)}, inplace=True)
        return treequest.top_k(tree, search, 1)[0][1]

    ways = {"pymcts": ours} | {x: partial(theirs, kind=x) for x in ("gaussian", "beta")}
    for task in sampling, refining, ceilings, decaying:
        for name, way in ways.items():
            best = [way(task, np.random.default_rng([1, n]), n) for n in range(options.runs)]
            margin = 1.96 * statistics.stdev(best) / len(best) ** 0.5
            print(f"{task.__name__}, {name}: {statistics.fmean(best):.3f} ± {margin:.3f}")


def main() -> None:
    works = {"shops": shops, "trees": trees, "problems": problems}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", choices=works)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=int, default=300)
    parser.add_argument("--runs", type=int, default=30)
    options = parser.parse_args()
    works[options.work](options)


if __name__ == "__main__":
    main()
