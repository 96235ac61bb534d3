"""Elo against minutes of the plain `pymcts train`, for this release and another.

    python benchmarks/time_to_strength.py connect4 OTHER_ENVIRONMENT/bin/pymcts

Each point is a whole run, since the learning rate follows `--minutes`. It is scored against the
other release's longest run with the same seed. A run that is already in the folder is used again.
"""

import argparse
import subprocess
import sys
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

import pymcts
from pymcts.arena import Match, play_match
from pymcts.training.folder import default_folder


def trained(command: list[str], game: str, minutes: float, seed: int, folder: Path) -> Path:
    run = folder / f"{minutes:g}-minutes-seed-{seed}"
    if not (finished := run / "finished").exists():
        if run.exists():
            raise SystemExit(f"{run} was interrupted; delete it")
        options = ["--minutes", str(minutes), "--seed", str(seed), "--out", str(run)]
        subprocess.run([*command, "train", game, *options], check=True, stdout=subprocess.DEVNULL)
        finished.touch()
    return run


def draw(matches: dict[tuple[str, int, float], Match], title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="minutes", ylabel="Elo", title=title)
    for line in sorted({key[:2] for key in matches}):
        points = sorted((key[2], match) for key, match in matches.items() if key[:2] == line)
        minutes, elos = [x for x, _ in points], [match.elo for _, match in points]
        axes.plot(minutes, elos, "o-", label="{}, seed {}".format(*line))
        axes.vlines(minutes, *zip(*(match.elo_interval for _, match in points), strict=True), "0.6")
    ticks = sorted({key[2] for key in matches})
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
        "this": ([sys.executable, "-m", "pymcts"], options.minutes),
    }

    matches, anchors = {}, {}
    for seed, (release, (command, budgets)) in product(options.seeds, releases.items()):
        for minutes in budgets:
            run = trained(command, options.game, minutes, seed, folder / release)
            players = (
                f"{each}:{options.simulations}" for each in (run, anchors.setdefault(seed, run))
            )
            match = play_match(game, *players, games=options.games, seed=seed)
            matches[release, seed, minutes] = match
            (low, high), label = (
                match.score_interval,
                f"{release}, {minutes:g} minutes, seed {seed}",
            )
            print(
                f"{label}: {match.score:.1%} ({low:.0%} to {high:.0%}), {match.elo:+.0f} Elo",
                flush=True,
            )
    draw(matches, options.game, folder / "elo.png")


if __name__ == "__main__":
    main()
