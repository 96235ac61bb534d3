"""The best moves of a position as a small table, for a terminal or a notebook."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from pymcts._support.text import printable

_MOVES_SHOWN = 10


class Move(NamedTuple):
    name: str
    visits: int
    prior: float
    q: float | None


class MoveTable(NamedTuple):
    title: str
    moves: Sequence[Move]
    """The best first."""
    heading: str = "move"

    def text(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
        return "\n".join([self.title, *lines])

    def html(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self._rows())
            for tag in ["td" if number else "th"]
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<p>{html.escape(self.title)}</p><table>{body}</table>"

    def _rows(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [(self.heading, "visits", "prior", "q")] if self.moves else []
        for name, visits, prior, q in self.moves[:_MOVES_SHOWN]:
            shown = "" if q is None else f"{q:+z.3f}"
            rows.append((printable(name), f"{visits:,}", f"{prior:.1%}", shown))
        if (rest := len(self.moves) - _MOVES_SHOWN) > 0:
            rows.append((f"{rest} more", "", "", ""))
        return rows


def assessment(value: float, proven: float | None) -> str:
    return f"value {value:+z.3f}" if proven is None else f"proven {proven:+zg}"
