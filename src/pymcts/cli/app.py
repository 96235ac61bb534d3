"""The list of commands, and how a failure reaches the user."""

import io
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from pymcts._support.advice import command_line_advice
from pymcts._support.optional import installed_folders
from pymcts._support.signals import caught_once
from pymcts._support.text import printable
from pymcts.cli.shared import join_moves
from pymcts.errors import Error

# The commands under each heading of the help. Each is a module of this package that holds a
# function, or a Typer group, of the same name. All are imported for every call, so they leave
# torch, matplotlib and the extras to their function bodies.
COMMANDS = {
    "Make an agent": ["check", "train", "report", "export"],
    "Play with it": ["play", "serve", "analyse", "engine"],
    "Measure it": ["arena", "evaluate", "bench"],
    "Other problems": ["solve", "tsp", "regret"],
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status, as docs/cli.md lists them."""
    terminated = False

    def terminate() -> None:  # As Ctrl-C does, so that a command keeps what it has finished.
        nonlocal terminated
        terminated = True
        raise KeyboardInterrupt

    if isinstance(sys.stdout, io.TextIOWrapper):
        # Otherwise, a character that the output's encoding lacks would cost the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    with caught_once(signal.SIGTERM, terminate), _plain_warnings(), command_line_advice():
        status = _run(join_moves(list(sys.argv[1:] if arguments is None else arguments)))
    return 128 + signal.SIGTERM if terminated else status


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Shows our own warnings without a file and a line, which help only in the user's code."""
    show_in_full = warnings.showwarning

    def show(message: Any, category: type[Warning], filename: str, *rest: Any, **more: Any) -> None:
        if Path(filename).is_relative_to(Path(__file__).parents[1]):
            print("pymcts: warning:", printable(str(message)), file=sys.stderr)
        else:
            show_in_full(message, category, filename, *rest, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def _run(words: list[str]) -> int:
    try:
        return int(build_app()(words or ["--help"], prog_name="pymcts", standalone_mode=False) or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except typer.TyperException as error:
        message = " ".join(error.format_message().split())
    except ModuleNotFoundError as error:
        if error.name != "torch" or _passed_through_user_code(error):
            raise
        message = "this needs torch; run `pip install torch`"
    except (Error, ValueError, TypeError, OSError) as error:
        # The user needs the traceback of their own bug. One from a worker process is in a note.
        if _passed_through_user_code(error) or hasattr(error, "__notes__"):
            raise
        message = str(error)
    if message:  # Empty after a group without arguments, which has printed its help.
        # Our own messages are one line, but may quote a compiler's output or show a position.
        print("pymcts:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return 2


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_root)
    for group, names in COMMANDS.items():
        for name in names:
            command = getattr(import_module(f"pymcts.cli.{name}"), name)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=group)
            else:
                app.command(name, rich_help_panel=group)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print("pymcts", metadata.version("pymcts"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """From a game's rules to a strong agent: tree search, self-play training and matches."""


def _passed_through_user_code(error: Exception) -> bool:
    """Whether a user's own game or network raised it, in which case the traceback helps them."""
    installed = [str(Path(__file__).parents[1]), *installed_folders()]
    files = (Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__))
    return any(file.is_file() and not any(map(file.is_relative_to, installed)) for file in files)
