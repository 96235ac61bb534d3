"""The figures of a training run, for `make gpu`: from its folder, and from the card's driver."""

import csv
import shutil
import statistics
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Figures:
    """Times are on the run's own clock, which starts with its first games."""

    def __init__(self, folder: Path) -> None:
        self._config = tomllib.loads((folder / "config.toml").read_text(encoding="utf-8"))
        with (folder / "metrics.csv").open(encoding="utf-8", newline="") as file:
            self._rows = [
                {name: float(cell) for name, cell in row.items() if cell}
                for row in csv.DictReader(file)
            ]

    @property
    def seconds(self) -> float:
        return self._rows[-1]["seconds"]

    @property
    def simulations(self) -> float:
        """Of the iterations that ended. A row's two rates are over the same time, which cancels."""
        return sum(
            row["new_games"] * row["simulations_per_second"] / row["games_per_second"]
            for row in self._rows
        )

    @property
    def iterations(self) -> int:
        return len(self._rows)

    def sizes(self) -> str:
        net, simulations = self._config["net"], self._config["search"]["simulations"]
        tower, games = f"{net['blocks']}x{net['channels']}", self._rows[-1]["games"]
        return f"{tower} net, {games:,.0f} games at {simulations} simulations"

    def elo_table(self) -> str:
        lines = [
            "| {:.1f} | {games:,.0f} | {elo:+.0f} ({elo_low:+.0f} to {elo_high:+.0f}) |".format(
                row["seconds"] / 60, **row
            )
            for row in self._rows
            if "elo" in row
        ]
        header = "| Minutes | Games | Elo above the untrained net (95% interval) |", "|--:|--:|--:|"
        return "\n".join([*header, *lines]) if lines else "The run was too short for an Elo rating."


@contextmanager
def busy_shares(device: str) -> Iterator[list[int]]:
    """Once it ends, the list has for each second the percentage in which the card ran a kernel."""
    shares: list[int] = []
    if not (device.startswith("cuda") and shutil.which("nvidia-smi")):
        yield shares
        return
    import torch

    card = f"GPU-{torch.cuda.get_device_properties(device).uuid}"
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop=1"]
    with subprocess.Popen(["nvidia-smi", "-i", card, *query], stdout=subprocess.PIPE) as watcher:
        try:
            yield shares
        finally:
            watcher.terminate()
        shares += [int(line) for line in watcher.communicate()[0].split() if line.isdigit()]


def describe_busy(shares: list[int]) -> str:
    if not shares:
        return "The card's busy share was not measured, since nvidia-smi is absent or gave none."
    mean, median = statistics.mean(shares), statistics.median(shares)
    return f"The card was busy {mean:.0f}% of that command, and {median:.0f}% of its median second."
