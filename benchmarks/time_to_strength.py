"""Elo against minutes of the plain `pymcts train`, for this release and another.

    python benchmarks/time_to_strength.py connect4 OTHER_ENVIRONMENT/bin/pymcts

Each point is a whole run, since the learning rate follows `--minutes`. It is scored against the
other release's longest run with the same seed. A run that is already in the folder is used again,
and marked so: after a change to either release, give a new `--out`.
"""

import argparse
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

import pymcts
from pymcts.arena import play_match
from pymcts.runs.metrics import read_metrics
from pymcts.training.folder import default_folder


class Point(NamedTuple):
    minutes: float
    elo: float = 0
    interval: tuple[float, float] = (0, 0)


def trained(command: list[str], game: str, minutes: float, seed: int, folder: Path) -> Path:
    run = folder / f"{minutes:g}-minutes-seed-{seed}"
    is_old = (finished := run / "finished").exists()
    if not is_old:
        if run.exists():
            raise SystemExit(f"{run} was interrupted; delete it")
        options = ["--minutes", str(minutes), "--seed", str(seed), "--out", str(run)]
        subprocess.run([*command, "train", game, *options], check=True, stdout=subprocess.DEVNULL)
        finished.touch()
    last = read_metrics(run / "metrics.csv")[-1]
    origin = " (from an earlier call)" if is_old else ""
    print(f"{run}: {last['games']:,.0f} games in {last['seconds']:.0f} s{origin}", flush=True)
    return run


def draw(curves: dict[str, list[Point]], title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="minutes", ylabel="Elo", title=title)
    for label, points in curves.items():
        minutes, elos, intervals = zip(*points, strict=True)
        axes.plot(minutes, elos, "o-", label=label)
        axes.vlines(minutes, *zip(*intervals, strict=True), "0.6")
    ticks = sorted({point.minutes for points in curves.values() for point in points})
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game")
    parser.add_argument("other", help="the other release's pymcts command")
    parser.add_argument("--minutes", type=float, nargs="+", default=[0.5, 2])
    parser.add_argument("--other-minutes", type=float, nargs="+", default=[2, 8])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--games", type=int, default=400)
    parser.add_argument("--simulations", type=int, default=64)
    parser.add_argument("--out", type=Path, default=Path("runs/time-to-strength"))
    options = parser.parse_args()
    game, folder = pymcts.make_game(options.game), options.out / default_folder(options.game).name
    releases = {
        "other": ([options.other], sorted(options.other_minutes, reverse=True)),
        "this": ([sys.executable, "-m", "pymcts"], sorted(options.minutes, reverse=True)),
    }

    curves, anchors = {}, {}
    for seed, (release, (command, budgets)) in product(options.seeds, releases.items()):
        label = f"{release} release, seed {seed}"
        curve = curves[label] = []
        for minutes in budgets:
            run = trained(command, options.game, minutes, seed, folder / release)
            if anchors.setdefault(seed, run) == run:
                curve.append(Point(minutes))
                continue
            players = (f"{each}:{options.simulations}" for each in (run, anchors[seed]))
            match = play_match(game, *players, games=options.games, seed=seed)
            curve.append(Point(minutes, match.elo, match.elo_interval))
            low, high = match.score_interval
            print(
                f"{label}, {minutes:g} minutes: {match.score:.1%} ({low:.0%} to {high:.0%}),",
                f"{match.draws} draws, {match.elo:+.0f} Elo",
                flush=True,
            )
    draw(curves, options.game, folder / "elo.png")


if __name__ == "__main__":
    main()
