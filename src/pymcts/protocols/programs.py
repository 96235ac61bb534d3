"""The string that names another program as a player."""

import os
import re
import shlex
import shutil

from pymcts.games import Game
from pymcts.protocols.gomocup.opponent import GomocupOpponent
from pymcts.protocols.gtp.opponent import GtpOpponent
from pymcts.protocols.opponent import Opponent
from pymcts.protocols.uci.opponent import UciOpponent

PROGRAM_PREFIXES = "gtp:", "gomocup:", "uci:"

_LIMIT = re.compile(r",(seconds|timeout)=([^,\s]*)$")
_UCI_OPTION = re.compile(r",([^,=]+)=([^,]*)$")


def make_opponent(spec: str, game: Game) -> Opponent:
    """From `gtp:COMMAND`, `gomocup:COMMAND` or `uci:COMMAND`.

    `,seconds=S` and `,timeout=S` may follow, and after a UCI engine its own options too.
    """
    protocol, _, command = spec.partition(":")
    if not spec.isprintable():
        raise ValueError(f"{spec!r} holds a character that cannot be printed")
    options: dict[str, str] = {}
    while found := (_UCI_OPTION if protocol == "uci" else _LIMIT).search(command):
        name, value, command = found[1].strip(), found[2].strip(), command[: found.start()]
        if name in options:
            raise ValueError(f"the option {name} is given twice")
        options = {name: value} | options
    seconds, timeout = (_seconds(name, options.pop(name, None)) for name in ("seconds", "timeout"))
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise ValueError(f"cannot read the command of {spec}: {str(error).lower()}") from None
    if not words:
        raise ValueError(f"name a program after {protocol}:, as in gtp:'gnugo --mode gtp'")
    if (program := shutil.which(os.path.expanduser(words[0]))) is None:  # noqa: PTH111 (Path drops "./")
        raise ValueError(f"{spec}: there is no program {words[0]} that can be run")
    words[0] = program
    if protocol == "uci":
        return UciOpponent(game, words, seconds, timeout, options)
    return (GtpOpponent if protocol == "gtp" else GomocupOpponent)(game, words, seconds, timeout)


def _seconds(name: str, value: str | None) -> float | None:
    if value is None:
        return None
    if not re.fullmatch(r"[0-9]{0,5}\.?[0-9]+", value) or not 0 < float(value) <= 86_400:
        raise ValueError(f"{name} must be a number of seconds, up to a day, not {value!r}")
    return float(value)
