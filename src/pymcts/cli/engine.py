"""`pymcts engine`: a player behind GTP, UCI or the Gomocup protocol, for a GUI or a referee."""

import os
import random
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from pymcts.arena.live import move_without_search
from pymcts.arena.parser import states_budget
from pymcts.arena.players import OutsidePlayer, game_for
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.shared import GameName, OptionalPlayer, Threads
from pymcts.errors import FileError
from pymcts.games import make_game
from pymcts.games.spec import parse_spec
from pymcts.protocols.engine import Engine, EnginePlayer
from pymcts.protocols.gomocup.brain import serve_gomocup
from pymcts.protocols.gtp.server import serve_gtp
from pymcts.protocols.lines import LONGEST_LINE, Lines
from pymcts.protocols.uci.server import LONGEST_COMMAND, serve_uci

_SERVERS = {"gtp": serve_gtp, "uci": serve_uci, "gomocup": serve_gomocup}
_USUAL_PROTOCOLS = {"chess": "uci", "gomoku": "gomocup"}


def engine(
    name: GameName,
    spec: OptionalPlayer = None,
    protocol: Annotated[
        Literal["gtp", "uci", "gomocup"] | None,
        typer.Option(help="By default, uci for chess, gomocup for Gomoku, and else gtp."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", min=0, help="Fixes the player's luck.")
    ] = None,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Play for a GUI or a referee, over the standard input and output."""
    seed = secrets.randbits(63) if seed is None else seed
    prepare = partial(engine_player, name, spec, device, threads, random.Random(seed))
    serve = _SERVERS[protocol or _USUAL_PROTOCOLS.get(parse_spec(name).name, "gtp")]
    with _protocol_output() as write:
        try:
            player = Engine(prepare, threads, seed)
        except FileError as error:  # A GUI starts an engine in a folder of its own choice.
            raise FileError(f"{error}. A relative path starts from {Path.cwd()}") from None
        longest = LONGEST_COMMAND if serve is serve_uci else LONGEST_LINE
        # A stream of its own: Python aborts at exit if a thread is still reading sys.stdin.
        serve(player, Lines(os.fdopen(os.dup(0), "rb"), longest), write)


def engine_player(
    name: str,
    spec: str | None,
    device: str | None,
    threads: int | None,
    rng: random.Random,
    changes: Mapping[str, object],
) -> EnginePlayer:
    """The player, for the game with those changes to its options. None removes an option."""
    given = parse_spec(name)
    options = {**given.options, **changes}
    kept = {key: str(value) for key, value in options.items() if value is not None}
    game = make_game(str(replace(given, options=kept)))
    player = placed_player(spec, game, device)
    if isinstance(player, OutsidePlayer):
        raise ValueError(f"{player.name} is an engine already; give its command to the GUI")
    return EnginePlayer(
        game=game,
        searched=game_for(player, game),
        evaluator=player.evaluator,
        config=player.config,
        has_budget=spec is not None and states_budget(spec),
        choose=partial(move_without_search, player, rng=rng),
    )


@contextmanager
def _protocol_output() -> Iterator[Callable[[str], None]]:
    """Keeps the standard output for the protocol. What a game or a net prints goes to stderr."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n") as output:
        os.dup2(2, 1)
        try:
            yield partial(print, end="", file=output, flush=True)
        finally:
            sys.stdout.flush()
            os.dup2(output.fileno(), 1)
