"""How often Connect Four players err on solved positions.

    python benchmarks/solved_positions.py DATA connect4 runs/connect4/untrained.safetensors

DATA is a folder of TSV files, as make_solved_positions.py writes them, with the columns `moves` and
`c1` to `c7` (each move's exact score). An error is a move whose outcome (win, draw or loss) is
worse than the best one's.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

import pymcts
from pymcts.nn.runtimes.choice import make_evaluator

GAME = pymcts.make_game("connect4")


def read_set(path: Path, every: int = 1) -> tuple[list[object], np.ndarray]:
    """The positions, and each move's outcome from -1 to 1; -2 for a full column."""
    states, outcomes = [], []
    with path.open(newline="") as file:
        for row in list(csv.DictReader(file, delimiter="\t"))[::every]:
            state = GAME.initial_state()
            for column in row["moves"]:
                state = GAME.next_state(state, int(column) - 1)
            states.append(state)
            scores = [row[f"c{column}"] for column in range(1, 8)]
            outcomes.append([np.sign(int(score)) if score else -2 for score in scores])
    return states, np.array(outcomes)


def error_rate(mcts: pymcts.MCTS, states: list[object], outcomes: np.ndarray) -> float:
    actions = [result.action for result in mcts.search_many(states)]
    return float(np.mean(outcomes[np.arange(len(states)), actions] < outcomes.max(1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--simulations", type=int, nargs="+", default=[0, 200])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", action="store_true", help="end with the means as JSON")
    options = parser.parse_args()
    sets = {path.stem: read_set(path) for path in sorted(options.data.glob("*.tsv"))}
    if not sets:
        parser.error(f"{options.data} holds no .tsv file")
    print("model", "simulations", *sets, "mean", sep="\t")
    means: dict[str, dict[int, float]] = {name: {} for name in options.models}
    for name in options.models:
        model = pymcts.load_model(name, game=GAME)
        if options.device != "cpu":
            model = make_evaluator(None, model, GAME, options.device)
        for simulations in options.simulations:
            config = pymcts.SearchConfig(simulations, leaves=1)
            mcts = pymcts.MCTS(GAME, model, config, batch_size=128, seed=0)
            errors = [error_rate(mcts, *positions) for positions in sets.values()]
            means[name][simulations] = mean = float(np.mean(errors))
            print(name, simulations, *(f"{error:.1%}" for error in [*errors, mean]), sep="\t")
    if options.json:
        print(json.dumps(means))


if __name__ == "__main__":
    main()
