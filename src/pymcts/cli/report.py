"""`pymcts report`: the metrics of training runs, in a line each and a picture."""

from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.files import save_figure
from pymcts._support.text import printable
from pymcts.cli.shared import picture_file
from pymcts.runs.metrics import run_metrics
from pymcts.runs.report import summary


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Run folders.")],
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=picture_file,
            help="The picture; report.png in the first run if unset.",
        ),
    ] = None,
) -> None:
    """Draw the loss, strength and speed of one run or several."""
    from pymcts.runs.picture import draw  # which loads matplotlib

    metrics = {printable(str(run)): run_metrics(run / "metrics.csv") for run in runs}
    for name, rows in metrics.items():
        print(printable(f"{name}: {summary(rows)}"))
    plot = plot or runs[0] / "report.png"
    save_figure(draw(metrics), plot)
    print(printable(f"Drawn in {plot}"))
