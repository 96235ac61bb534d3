"""`pymcts tsp`: train a POMO policy, and solve instances with it."""

import textwrap
import time
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.terminal import console, progress, training_display
from pymcts._support.text import printable
from pymcts.cli.placement import Device, say_chosen
from pymcts.cli.shared import AsJson, Seed, Threads, output_file, picture_file, print_json

tsp = typer.Typer(
    no_args_is_help=True, help="Train on the travelling salesman problem, or solve one."
)


@tsp.command()
def train(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The run folder; training into it again resumes.")
    ] = Path("runs/tsp"),
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="cpu (the default), bundled or paper.")
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option("--epochs", "--iterations", metavar="N", help="The total to reach."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="Begin no epoch after this long.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Settings that override the recipe.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting, as in curriculum.stop=50."),
    ] = None,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Validation sets, with any reference lengths."),
    ] = None,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL_OR_RUN", help="The weights to start from.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="Fixes every random choice.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Train a policy on random instances with POMO."""
    import pymcts.tsp as api
    from pymcts._support.settings import merge, parse_assignments, read_toml
    from pymcts.runs.run import RunFolder
    from pymcts.tsp.config import read_sets

    sets = validation and read_sets(validation)
    options = {"epochs": epochs, "seed": seed, "validation": sets}
    settings = merge(
        read_toml(config) if config else {},
        parse_assignments(assignments or []),
        {name: value for name, value in options.items() if value is not None},
    )
    with training_display() as display:
        api.train(
            out,
            settings,
            recipe=recipe,
            init=init,
            minutes=minutes,
            threads=threads,
            on_step=lambda epoch, done: display.status(f"epoch {epoch}", done),
            on_epoch=lambda row: display.line(_describe(row), "green" if row["best"] else None),
        )
    folder = RunFolder(out)
    epoch, rows = max(folder.checkpoints.iterations(), default=0), folder.rows()
    console().print(printable(f"{out}: trained to epoch {epoch}"))
    if best := [row for row in rows if row.get("best")]:
        console().print(f"best: {_describe(best[-1])}")


@tsp.command()
def solve(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="TSPLIB or CSV, with up to 1,000 cities.")
    ],
    model: Annotated[
        Path | None,
        typer.Option(metavar="M", help="A run or model file; by default, the bundled one."),
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="greedy, multistart, x8, sampling or search.")
    ] = "search",
    seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Time to sample or search.")
    ] = None,
    simulations: Annotated[
        int | None,
        typer.Option(metavar="N", help="Or a count. Given neither: 30,000, within 10 s."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.tour", callback=output_file, help="Write the tour in TSPLIB's format."
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=picture_file, help="Draw the tour: .png, .svg or .pdf."
        ),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ',', where the file leaves a doubt.")
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar="X,Y", help="A table's coordinates: two names, or numbers from 1."),
    ] = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Find a short tour through the cities of a file."""
    import pymcts.tsp as api

    wanted = None if columns is None else columns.split(",")
    problem = api.read_problem(file, decimal=decimal, columns=wanted)
    paths = [path.resolve() for path in (file, out, plot) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("FILE, --out and --plot must be different files")
    from pymcts.nn.devices import CPU, choose_device, device_for
    from pymcts.tsp.solver import step_multiplications

    policy = api.load_policy(model)
    if device is not None:
        policy.to(choose_device(device))
    elif (chosen := device_for(step_multiplications(problem, policy))) != CPU:
        say_chosen("the model", chosen)
        policy.to(chosen)
    with progress(f"solving {problem.name}"):
        began = time.monotonic()
        solution = api.solve(
            problem,
            policy,
            method=method,
            seconds=seconds,
            simulations=simulations,
            threads=threads,
            seed=seed,
        )
    took = round(time.monotonic() - began, 3)
    # Printed first, so that a file that cannot be written does not lose the result.
    if as_json:
        about = {"name": problem.name, "metric": problem.metric, "method": method, "seconds": took}
        print_json(about | {"length": solution.length, "tour": solution.tour})
    else:
        found = f"length {solution.length:.10g} ({problem.metric}), by {method} in {took:.1f} s"
        print(printable(f"{problem.name}: {len(problem)} cities, {found}"))
        stops = ", ".join(printable(problem.labels[city]) for city in solution.tour)
        print(textwrap.fill(stops, 100, break_on_hyphens=False))
    if out:
        api.write_tour(out, problem, solution.tour)
    if plot:
        api.plot_tour(plot, problem, solution.tour)


def _describe(row: dict[str, float]) -> str:
    text = f"epoch {row['iteration']:.0f}"
    if "seconds" in row:
        text += f"  {row['seconds']:.0f} s"
    for size in (name.removeprefix("length_") for name in row if name.startswith("length_")):
        text += f"  {size} cities {row[f'length_{size}']:.4f}"
        if (gap := row.get(f"gap_{size}")) is not None:
            text += f" (gap {gap:.2f}%)"
    return text
