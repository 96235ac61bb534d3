"""The strings that name games."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeAlias

from pymcts._core import BUILTIN

Kind: TypeAlias = Literal[
    "builtin", "openspiel", "gymnasium", "pettingzoo", "python", "source", "library"
]

MAX_SPEC_LENGTH = 4096
ENVIRONMENTS: dict[Kind, str] = {"gymnasium": "CartPole-v1", "pettingzoo": "connect_four_v3"}
"""Each with an example."""

_FILE_KINDS: dict[str, Kind] = {
    "py": "python",
    **dict.fromkeys(("cpp", "cc", "cxx"), "source"),
    **dict.fromkeys(("so", "dylib", "dll"), "library"),
}
_FILE = re.compile(rf"(.+?\.({'|'.join(_FILE_KINDS)}))(?::(.*))?", re.ASCII | re.IGNORECASE)
_CLASS = re.compile(r"(\w+)(?::(.*))?")
# A comma starts the next option only before `name=`, so that a value, such as a FEN, may hold one.
_NEXT_OPTION = re.compile(r",(?=\s*\w+\s*=)")


@dataclass(frozen=True)
class GameSpec:
    """A parsed game string. Its `str` is canonical, and parses back to it."""

    kind: Kind
    name: str
    """A built-in game, a whole OpenSpiel game string, an environment's id, or a file."""
    class_name: str = ""
    options: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        prefix = self.kind if self.kind in ("openspiel", *ENVIRONMENTS) else ""
        options = ",".join(f"{name}={value}" for name, value in sorted(self.options.items()))
        return ":".join(part for part in (prefix, self.name, self.class_name, options) if part)

    @property
    def is_file(self) -> bool:
        """Whether `name` is the path of a Python file or a plug-in."""
        return self.kind in _FILE_KINDS.values()

    def absolute(self) -> "GameSpec":
        """The same game, from any working directory."""
        if not self.is_file:
            return self
        return replace(self, name=str(Path(self.name).absolute()))


def parse_spec(text: str) -> GameSpec:
    """Splits a game string into its parts, and touches no file."""
    if len(text) > MAX_SPEC_LENGTH:
        raise ValueError(f"a game's name may have {MAX_SPEC_LENGTH:,} characters at most")
    text = text.strip()
    if re.search(r"[\x00-\x1f\ud800-\udfff]", text):
        raise ValueError(f"the game {text!r} holds a character that cannot be printed")
    name, _, rest = (part.strip() for part in text.partition(":"))
    if name == "openspiel":
        if not rest:
            raise ValueError("name one of OpenSpiel's games, as in 'openspiel:hex(board_size=7)'")
        return GameSpec("openspiel", rest)
    for library, example in ENVIRONMENTS.items():
        if name == library:  # An id may hold a colon too, as in ale_py:ALE/Pong-v5.
            identifier, *options = re.split(r":(?=\s*\w+\s*=)", rest, maxsplit=1)
            if not identifier:
                raise ValueError(f"name an environment, as in '{library}:{example}'")
            return GameSpec(library, identifier.strip(), options=_parse_options("".join(options)))
    # In "gomoku:book=a.py", the file is an option's value.
    if (file := _FILE.fullmatch(text)) and not re.match(r"\w+\s*:\s*\w+\s*=", text):
        kind, rest, class_name = _FILE_KINDS[file[2].lower()], (file[3] or "").strip(), ""
        if kind == "python" and (named := _CLASS.fullmatch(rest)):
            class_name, rest = named[1], named[2] or ""
        return GameSpec(kind, file[1], class_name, _parse_options(rest))
    if not name:
        raise ValueError(f"{text!r} names no game")
    if name not in BUILTIN:  # What follows an unknown prefix, as in gym:CartPole, is no option.
        return GameSpec("builtin", name)
    return GameSpec("builtin", name, options=_parse_options(rest))


def _parse_options(text: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for item in _NEXT_OPTION.split(text) if text else ():
        name, _, value = (part.strip() for part in item.partition("="))
        if not (name.isidentifier() and value):
            raise ValueError(f"write a game's options as name=value,name=value, not {item!r}")
        if name in options:
            raise ValueError(f"the option {name!r} is given twice")
        options[name] = value
    return options
