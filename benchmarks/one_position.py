"""The README's search, of one position with the bundled net, in this release and another in turn.

python benchmarks/one_position.py OTHER_ENVIRONMENT/bin/python
"""

import argparse
import statistics
import subprocess
import sys
from contextlib import ExitStack

# Each search has a new MCTS, and so an empty cache.
SEARCHER = """
import sys, time, pymcts
game, net = pymcts.make_game("connect4"), pymcts.load_model(sys.argv[1])
for line in sys.stdin:
    config, times = pymcts.SearchConfig(int(line)), []
    while sum(times) < 0.3:
        start = time.perf_counter()
        pymcts.MCTS(game, net, config).search(game.initial_state())
        times.append(time.perf_counter() - start)
    print(sum(times) / len(times), flush=True)
"""


def seconds(searcher: subprocess.Popen, simulations: int) -> float:
    print(simulations, file=searcher.stdin, flush=True)
    return float(searcher.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", help="the other release's Python")
    parser.add_argument("--model", default="connect4")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with ExitStack() as processes:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        searchers = [
            processes.enter_context(
                subprocess.Popen([python, "-c", SEARCHER, options.model], **pipes)
            )
            for python in (sys.executable, options.other)
        ]
        for simulations in (200, 10_000):
            _warm_up, *rounds = (
                [seconds(searcher, simulations) for searcher in searchers]
                for _ in range(options.rounds + 1)
            )
            ours, theirs = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
            ratios = [other / this for this, other in rounds]
            print(
                f"{simulations:,} simulations: {ours:.1f} ms against {theirs:.1f} ms, "
                f"{statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
            )


if __name__ == "__main__":
    main()
