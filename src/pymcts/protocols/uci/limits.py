"""The arguments of `go`, and how much of the clock a move gets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

_FLAGS = "ponder", "infinite"
_NUMBERS = "wtime", "btime", "winc", "binc", "movestogo", "depth", "nodes", "mate", "movetime"
_USUAL_MOVES_LEFT = 30
_MOST_OF_THE_CLOCK = 0.5
_MOST_SIMULATIONS = 2**31 - 2


@dataclass
class Limits:
    flags: set[str] = field(default_factory=set)
    numbers: dict[str, int] = field(default_factory=dict)
    """Times are in milliseconds. A GUI may send a clock that has fallen below 0."""
    moves: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, words: Sequence[str]) -> Self:
        """As UCI demands, it passes over what it does not know."""
        limits, keyword = cls(), ""
        for word in words:
            if word in (*_FLAGS, *_NUMBERS, "searchmoves"):
                keyword = word
                limits.flags |= {word}.intersection(_FLAGS)
            elif keyword == "searchmoves":
                limits.moves.append(word)
            elif keyword in _NUMBERS and re.fullmatch("-?[0-9]{1,18}", word):
                limits.numbers[keyword], keyword = max(int(word), 0), ""
        return limits

    @property
    def simulations(self) -> int | None:
        nodes = self.numbers.get("nodes")
        return None if nodes is None else min(nodes, _MOST_SIMULATIONS)

    def seconds(self, seat: int, overhead: int) -> float | None:
        """The time for this move. `overhead` is the milliseconds that each loses on its way."""
        given, side = self.numbers, "wb"[seat]
        times: list[float] = [given["movetime"] - overhead] if "movetime" in given else []
        if (clock := given.get(f"{side}time")) is not None:
            moves = min(given.get("movestogo") or _USUAL_MOVES_LEFT, _USUAL_MOVES_LEFT)
            share = clock / moves + given.get(f"{side}inc", 0) - overhead
            times.append(min(share, _MOST_OF_THE_CLOCK * (clock - overhead)))
        return max(min(times), 0) / 1000 if times else None
