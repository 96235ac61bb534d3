"""pymcts report"""

from pathlib import Path
from typing import Annotated

import typer

from pymcts.cli.terminal import printable


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The picture; report.png in the first run if unset."),
    ] = None,
) -> None:
    """Draw the loss, strength and speed of one run or several."""
    from pymcts.training.metrics import read_metrics
    from pymcts.training.report import draw, summary

    metrics = {printable(str(run)): read_metrics(run / "metrics.csv") for run in runs}
    plot = plot or runs[0] / "report.png"
    draw(metrics).savefig(plot, dpi=110, format=plot.suffix[1:] or "png")
    for name, rows in metrics.items():
        print(printable(f"{name}: {summary(rows)}"))
    print(printable(f"Drawn in {plot}"))
