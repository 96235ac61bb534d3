"""`pymcts train`: a self-play run, with its progress."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.terminal import training_display
from pymcts._support.text import printable
from pymcts.cli.shared import GameName, OwnNet, Threads
from pymcts.games import make_game
from pymcts.games.registry import describe_game

# Heading, metric, width, format.
COLUMNS = [
    ("iter", "iteration", 5, ".0f"),
    ("minutes", "minutes", 8, ".1f"),
    ("games", "games", 9, ",.0f"),
    ("length", "game_length", 7, ".1f"),
    ("policy", "policy_loss", 7, ".3f"),
    ("value", "value_loss", 7, ".3f"),
    ("sims/s", "simulations_per_second", 10, ",.0f"),
]


def train(
    game: GameName,
    # An option takes one value, so the further files of --records arrive here.
    more_records: Annotated[
        list[Path] | None, typer.Argument(hidden=True, metavar="RECORDS")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The run folder, resumed if it exists; runs/GAME if unset."
        ),
    ] = None,
    net: OwnNet = None,
    loss: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:FUNCTION", help="A loss of your own, as for extra heads."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="M", help="How long to train now; 10 by default.")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="The total to reach, instead of --minutes.")
    ] = None,
    config: Annotated[
        str | None,
        typer.Option(metavar="FILE.toml", help="A file of settings, or a recipe such as slap."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="One setting, as in net.blocks=4. May be repeated."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", help="Fixes every random choice; 0 by default.")
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(metavar="MODEL_OR_RUN", help="Start from these weights, and a run's replay."),
    ] = None,
    records: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE...", help="First learn from these PGN, SGF or saved games."),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Play on this Ray cluster, as in host:6379."),
    ] = None,
    threads: Threads = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="cpu, cuda, cuda:1 or mps; by default, a GPU if any."),
    ] = None,
) -> None:
    """Train a network by self-play. Ctrl-C stops it, and the same command resumes."""
    if more_records and not records:
        raise ValueError(f"unexpected argument {more_records[0]}; files of games follow --records")
    # Set before torch loads. OpenMP threads that spin are slow when another process takes a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch

    from pymcts import training
    from pymcts._support.code import load_callable
    from pymcts._support.settings import parse_assignments
    from pymcts.nn.model import make_net
    from pymcts.runs.report import summary, why_not_learned
    from pymcts.runs.run import RunFolder
    from pymcts.training.folder import default_folder
    from pymcts.training.resolving import resolve_config

    settings = parse_assignments(assignments or [])
    settings |= {key: value for key, value in (("threads", threads), ("device", device)) if value}
    made = make_game(game)
    out = out or default_folder(describe_game(made))
    module = None
    if net is not None:  # Its first weights follow the run's seed, wherever that is set.
        changes = settings, {} if seed is None else {"seed": seed}
        chosen = resolve_config(made, describe_game(made), RunFolder(out), config, *changes)
        torch.manual_seed(chosen.seed)
        module = make_net(net, made)
    function = None if loss is None else load_callable(loss, "net.py:loss")
    with training_display() as display:
        headings = ["".join(f"{heading:>{width}}" for heading, _, width, _ in COLUMNS)]

        def show(row: dict[str, float]) -> None:
            if headings:  # Not before, or the run's opening messages would be inside the table.
                display.heading(headings.pop())
            display.line(_line(row))

        training.train(
            made,
            out,
            net=module,
            loss=function,
            minutes=minutes,
            iterations=iterations,
            config=config,
            settings=settings,
            seed=seed,
            init=init,
            records=[*(records or ()), *(more_records or ())],
            ray=ray,
            on_iteration=show,
            on_status=lambda now: display.status(
                f"iteration {now.iteration}: {now.phase} {now.phase_done:.0%}", now.run_done
            ),
        )
    rows = RunFolder(out).rows()
    print(printable(f"{out}: {summary(rows)}"))
    if not why_not_learned(rows):
        player = str(out) if net is None else f"{out},net={net}"
        print(printable(f"Play it: pymcts play {shlex.join([game, player])}"))


def _line(row: dict[str, float]) -> str:
    from pymcts.runs.report import opponents, rating_text

    row = row | {"minutes": row["seconds"] / 60}
    cells = [
        f"{row[name]:>{width}{form}}" if name in row else f"{'-':>{width}}"
        for _, name, width, form in COLUMNS
    ]
    scores = [f"  {name} {row[f'{name}_score']:.0%}" for name in opponents([row])]
    rating = rating_text(row)
    return "".join(cells + scores) + (f"  {rating}" if rating else "")
