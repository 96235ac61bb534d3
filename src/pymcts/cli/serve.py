"""`pymcts serve`: a page to play and analyse in, and to watch a run train."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pymcts._support.optional import require
from pymcts.arena.parser import model_source
from pymcts.arena.players import closing_programs
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import GameName, OptionalPlayer, Threads
from pymcts.games import make_game


def serve(
    name: GameName,
    spec: OptionalPlayer = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65_535, help="0 takes any free port.")
    ] = 8000,
    address: Annotated[
        str,
        typer.Option("--host", metavar="ADDRESS", help="0.0.0.0 lets in everyone on your network."),
    ] = "127.0.0.1",
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Play and analyse in a browser."""
    require("the page", "starlette", "uvicorn")
    from pymcts.web.host import Host
    from pymcts.web.server import run_server
    from pymcts.web.watched_run import WatchedRun

    game = make_game(name)
    make = partial(placed_player, spec, game, device)
    player, source = make(), spec and model_source(spec)
    run = None
    if source and Path(source).is_dir():
        run = WatchedRun(Path(source), lambda path: make(weights=path))
    host = Host(game, player, threads=threads, run=run)
    with closing_programs(player):
        run_server(host, address, port, lambda url: print(f"Open {url}", flush=True))
