"""Games with hidden information, which the server holds so that the browser never has a secret.

A reply has only the person's own information and moves. It names no other seat's move, since that
may be a secret too, and no error, since that may quote the deal.
"""

import logging
import random
import secrets
from collections import OrderedDict
from collections.abc import Callable, Generator
from dataclasses import dataclass

from pymcts.errors import Error
from pymcts.games import CHANCE, Game
from pymcts.games.length import move_limit
from pymcts.games.playthrough import Playthrough
from pymcts.web.views import View, seat_view

log = logging.getLogger("pymcts")

MOST_TABLES = 256

Views = Generator[View, None, None]


@dataclass
class _Table:
    name: str
    seat: int
    line: Playthrough


class Tables:
    def __init__(self, game: Game, search: Callable[[Playthrough, bool], Views]) -> None:
        """`search(line, is_hint)` gives the views of a search. The last one has its `action`."""
        self._game, self._search = game, search
        self._tables: OrderedDict[str, _Table] = OrderedDict()  # the longest unused first
        self._rng = random.SystemRandom()

    def visit(self, name: str | None, seat: int, action: int | None, wants_hint: bool) -> Views:
        """Plays the person's action, if any, and then the others up to the person's next turn.

        Without a name, it deals a new game with the person in `seat`. The views are empty until the
        last, which is that of the table. A bad request raises before the first.
        """
        table = self._deal(seat) if name is None else self._find(name)
        if action is not None and (
            table.line.mover != table.seat or action not in table.line.options()
        ):
            raise ValueError(f"action {action} is not open to you now")
        return self._views(table, table.line, action, wants_hint)

    def _deal(self, seat: int) -> _Table:
        if seat >= self._game.num_players:
            raise ValueError(f"seat must be below {self._game.num_players}")
        name = secrets.token_urlsafe(12)
        self._tables[name] = _Table(name, seat, Playthrough.start(self._game))
        if len(self._tables) > MOST_TABLES:
            self._tables.popitem(last=False)
        return self._tables[name]

    def _find(self, name: str) -> _Table:
        if name not in self._tables:
            raise LookupError("the server no longer has this game; start a new one")
        self._tables.move_to_end(name)
        return self._tables[name]

    def _views(
        self, table: _Table, asked_at: Playthrough, action: int | None, wants_hint: bool
    ) -> Views:
        try:
            if action is not None:
                _play(table, asked_at, action)
            yield from self._play_others(table)
            line, hint = table.line, None
            if wants_hint and line.mover == table.seat:
                for hint in self._search(line, True):  # noqa: B007 (the last one is kept)
                    yield {}
            yield seat_view(line, table.seat) | {"table": table.name, "hint": hint}
        except Exception:
            log.exception("the game or its player failed")
            raise Error("the game or its player failed; the server has logged why") from None

    def _play_others(self, table: _Table) -> Views:
        while (line := table.line).mover not in (None, table.seat):
            if not line.has_time(move_limit(self._game)):
                return
            if line.mover == CHANCE:
                _play(table, line, line.random_action(self._rng))
                continue
            for view in self._search(line, False):
                if view["action"] is None:
                    yield {}  # This lets other requests have a turn.
                else:
                    _play(table, line, view["action"])


def _play(table: _Table, line: Playthrough, action: int) -> None:
    if table.line is line:  # Another request for the same table may have moved meanwhile.
        table.line = line.after(action)
