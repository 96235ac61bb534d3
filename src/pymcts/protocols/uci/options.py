"""An engine's options, as it declares them."""

import re
from typing import NamedTuple, Self

_DECLARATION = re.compile(
    r"option name (?P<name>.+?) type (?P<kind>\S+)"
    r"(?:.*? min (?P<least>-?[0-9]{1,18}) max (?P<most>-?[0-9]{1,18}))?.*"
)


class Option(NamedTuple):
    name: str
    kind: str
    default: str = ""
    least: int | None = None
    most: int | None = None

    @classmethod
    def read(cls, line: str) -> Self | None:
        """Without its default. None if the line declares no option."""
        if not (found := _DECLARATION.fullmatch(" ".join(line.split()))):
            return None
        least, most = (int(found[end]) if found[end] else None for end in ("least", "most"))
        return cls(found["name"], found["kind"], "", least, most)

    def __str__(self) -> str:
        limits = "" if self.least is None else f" min {self.least} max {self.most}"
        return f"option name {self.name} type {self.kind} default {self.default}{limits}"

    def checked(self, value: str) -> str:
        """As UCI writes it. An engine would pass over a bad value in silence."""
        if self.kind == "check":
            if value.lower() not in ("true", "false"):
                raise ValueError(f"{self.name} must be true or false, not {value!r:.40}")
            return value.lower()
        if self.least is None or self.most is None:
            return value
        if not (re.fullmatch("-?[0-9]{1,18}", value) and self.least <= int(value) <= self.most):
            raise ValueError(
                f"{self.name} must be a whole number from {self.least} to {self.most}, "
                f"not {value!r:.40}"
            )
        return value
