"""Leela Zero's analysis: the options of `lz-analyze`, and its `info` lines."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pymcts.games.go import is_go
from pymcts.games.go_setup import Avoided
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.engine import AllowedMoves
from pymcts.protocols.gtp.notation import PASS, Vertices, read_seat, read_whole
from pymcts.search import MCTS, SearchResult

_MOVES_SHOWN = 40
_PLIES_SHOWN = 16
_FARTHEST = 10_000  # plies; no game of Go is so long


class _Restriction(NamedTuple):
    """For the next `plies`, the seat plays none of these vertices, or only these."""

    allows: bool
    seat: int
    vertices: list[str]
    plies: int


@dataclass
class Request:
    seat: int | None = None
    interval: float = 1.0
    """Seconds between reports."""
    restrictions: list[_Restriction] = field(default_factory=list)

    @classmethod
    def read(cls, arguments: Sequence[str]) -> Self:
        """From `[colour] [[interval] centiseconds] [avoid|allow colour vertex,... plies]...`."""
        request, words = cls(), [word for word in arguments if word != "interval"]
        while words:
            word = words.pop(0)
            if word in ("avoid", "allow"):
                if len(words) < 3:
                    raise ValueError(f"syntax error: {word} takes a colour, vertices and plies")
                colour, vertices, plies, *words = words
                listed = [vertex for vertex in vertices.split(",") if vertex]
                request.restrictions.append(
                    _Restriction(word == "allow", read_seat(colour), listed, read_whole(plies))
                )
            elif word.isdigit():
                request.interval = read_whole(word) / 100 or math.inf
            else:
                request.seat = read_seat(word)
        return request

    def allowed_moves(self, line: Playthrough, vertices: Vertices) -> AllowedMoves:
        """What the restrictions leave open to a search from `line`."""
        if not is_go(line.game):
            raise ValueError("only Go has avoid and allow")
        passing, avoided = line.game.num_actions - 1, []
        for seat in (0, 1):
            barred = self._barred(seat, vertices, range(passing + 1))
            avoided += [
                Avoided(seat, a, line.plies + plies) for a, plies in barred.items() if plies
            ]
        at_root = {move.action for move in avoided if move.seat == line.mover}
        # With every move barred, the analysis is of the pass.
        root = [action for action in line.options() if action not in at_root] or [passing]
        return AllowedMoves(root, tuple(move for move in avoided if move.until > line.plies + 1))

    def _barred(self, seat: int, vertices: Vertices, actions: range) -> dict[int, int]:
        """For how many plies each action is barred. Several lists of allowed moves add up."""
        barred, allowed, allowed_for = dict.fromkeys(actions, 0), set[int](), 0
        for rule in (each for each in self.restrictions if each.seat == seat):
            named = {action for word in rule.vertices for action in _named(word, vertices)}
            if rule.allows:
                allowed, allowed_for = allowed | named, max(allowed_for, rule.plies)
            else:
                barred |= {action: max(barred[action], rule.plies) for action in named}
        return {
            action: min(max(plies, 0 if action in allowed else allowed_for), _FARTHEST)
            for action, plies in barred.items()
        }


def _named(word: str, vertices: Vertices) -> list[int]:
    """The actions of a vertex, or of a rectangle such as `A1:C3`. `resign` has none."""
    if word.lower() in (PASS, "resign"):
        return [action for action in [vertices.go_action(word)] if action is not None]
    corners = [vertices.cell(vertex) for vertex in word.split(":", 1)]
    size = vertices.grid.columns
    places = [divmod(cell, size) for cell in corners if cell is not None]
    if len(places) < len(corners):
        raise ValueError(f"syntax error: {word!r:.40} is no vertex of this board")
    rows, columns = (range(min(ends), max(ends) + 1) for ends in zip(*places, strict=True))
    return [size * row + column for row in rows for column in columns]


def info_lines(
    line: Playthrough, mcts: MCTS, result: SearchResult, vertices: Vertices
) -> Iterator[str]:
    """One line, or none before any move has been tried. Shares are out of 10,000."""
    low, high = line.game.value_range or (-1, 1)
    entries = []
    for order, found in enumerate(mcts.lines(_MOVES_SHOWN)):
        names, position = [], line
        for action in found.actions[:_PLIES_SHOWN]:
            names.append(vertices.name(position, action))
            position = position.after(action)
        rate = (found.value - low) / (high - low)
        # Two standard errors, of the largest variance that results from 0 to 1 can have.
        bound = rate - max(found.visits, 1) ** -0.5
        shares = {"winrate": rate, "prior": result.priors[found.actions[0]], "lcb": bound}
        entries += [f"info move {names[0]} visits {found.visits}"]
        entries += [f"{name} {round(1e4 * min(max(x, 0), 1))}" for name, x in shares.items()]
        entries += [f"order {order} pv", *names]
    if entries:
        yield " ".join(entries)


def paced(
    snapshots: Iterator[SearchResult], interval: float, should_stop: Callable[[], bool]
) -> Iterator[SearchResult]:
    """One snapshot in each interval, and the last."""
    due = time.monotonic() + interval
    for result in snapshots:
        if result.stats.stopped_by or time.monotonic() >= due:
            yield result
            due = time.monotonic() + interval
        if should_stop():
            return
