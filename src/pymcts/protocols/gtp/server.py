"""pymcts as a GTP engine: reads a controller's lines, and writes the replies."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain

from pymcts._support.text import printable
from pymcts.errors import Error
from pymcts.protocols.engine import Engine
from pymcts.protocols.gtp.commands import Commands
from pymcts.protocols.lines import Lines

log = logging.getLogger("pymcts")


def serve_gtp(engine: Engine, lines: Lines, write: Callable[[str], None]) -> None:
    """Answers commands until `quit` or the end of the input."""
    commands = Commands(engine, lines)
    for line in lines:
        words = re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", "", line).partition("#")[0].split()
        if not words:
            continue
        number = words.pop(0) if re.fullmatch("[0-9]+", words[0]) else ""
        try:
            reply = commands.run(*words or [""])
        except (ValueError, Error) as error:
            write(f"?{number} {printable(str(error))}\n\n")
            continue
        if isinstance(reply, Iterator):
            for text in chain([f"={number}"], _until_error(reply), [""]):
                write(text + "\n")
        else:
            write(f"={number} {reply or ''}\n\n")
        if words == ["quit"]:
            return


def _until_error(reply: Iterator[str]) -> Iterator[str]:
    """Once a reply has begun, GTP has no way to fail it, so the cause goes to the log."""
    try:
        yield from reply
    except (ValueError, Error) as error:
        log.warning("the analysis failed: %s", printable(str(error)))
