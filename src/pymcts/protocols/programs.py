"""The string that names another program as a player."""

import os
import re
import shlex
import shutil

from pymcts.games import Game
from pymcts.protocols.gomocup.opponent import GomocupOpponent
from pymcts.protocols.gtp.opponent import GtpOpponent
from pymcts.protocols.opponent import Opponent

PROGRAM_PREFIXES = "gtp:", "gomocup:"

_OPTION = re.compile(r",(seconds|timeout)=([^,\s]*)$")


def make_opponent(spec: str, game: Game) -> Opponent:
    """From `gtp:COMMAND` or `gomocup:COMMAND`, which `,seconds=S` and `,timeout=S` may follow."""
    protocol, _, command = spec.partition(":")
    if not spec.isprintable():
        raise ValueError(f"{spec!r} holds a character that cannot be printed")
    options: dict[str, float] = {}
    while found := _OPTION.search(command):
        name, value, command = found[1], found[2], command[: found.start()]
        if name in options:
            raise ValueError(f"the option {name} is given twice")
        if not re.fullmatch(r"[0-9]{0,5}\.?[0-9]+", value) or not 0 < float(value) <= 86_400:
            raise ValueError(f"{name} must be a number of seconds, up to a day, not {value!r}")
        options[name] = float(value)
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise ValueError(f"cannot read the command of {spec}: {str(error).lower()}") from None
    if not words:
        raise ValueError(f"name a program after {protocol}:, as in gtp:'gnugo --mode gtp'")
    if (program := shutil.which(os.path.expanduser(words[0]))) is None:  # noqa: PTH111 (Path drops "./")
        raise ValueError(f"{spec}: there is no program {words[0]} that can be run")
    kind = GtpOpponent if protocol == "gtp" else GomocupOpponent
    return kind(game, [program, *words[1:]], options.get("seconds"), options.get("timeout"))
