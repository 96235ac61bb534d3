"""A Gomocup brain as a player."""

import re

from pymcts._support.text import printable
from pymcts.games import Game
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import spec_of
from pymcts.protocols.gomocup.notation import gomoku_grid, point_name, read_point
from pymcts.protocols.opponent import Opponent
from pymcts.protocols.process import OpponentError

_DEFAULT_SECONDS = 1.0


class GomocupOpponent(Opponent):
    _NEWLINE = "\r\n"
    _QUIT = "END"

    def __init__(
        self, game: Game, words: list[str], seconds: float | None, timeout: float | None
    ) -> None:
        super().__init__(game, words, seconds or _DEFAULT_SECONDS, timeout)
        self._grid, spec = gomoku_grid(game), spec_of(game)
        if spec and int(spec.options.get("connect", 5)) != 5:
            raise ValueError("a Gomocup program plays only for five in a row")

    def _move(self, line: Playthrough) -> int:
        grid, unseen = self._grid, self._unseen(line)
        if unseen and len(unseen) == 1:
            reply = self._ask(f"TURN {point_name(grid, unseen[0])}")
        else:
            self._new_game()
            stones = [
                f"{point_name(grid, cell)},{1 + (line.plies - ply) % 2}"
                for ply, cell in enumerate(line.actions)
            ]
            reply = self._ask("BOARD", *stones, "DONE") if stones else self._ask("BEGIN")
        if reply.upper().startswith("SUGGEST "):
            reply = self._ask(f"PLAY {reply.split(maxsplit=1)[1]}")
        try:
            action = read_point(grid, reply)
        except ValueError:
            raise OpponentError(f"answered {reply!r:.200} in place of a move") from None
        if action not in line.options():
            raise OpponentError(f"played the illegal move {reply}")
        self._known = line.after(action)
        return action

    def _new_game(self) -> None:
        if self._process and self._ask("RESTART").upper() != "OK":
            self.close()
        if not self._process:
            width, height = self._grid.columns, self._grid.rows
            start = f"START {width}" if width == height else f"RECTSTART {width},{height}"
            if (reply := self._ask(start)).upper() != "OK":
                raise OpponentError(f"refused `{start}`: {printable(reply):.200}")
        turn = round(1000 * (self._seconds or 0))
        self._send(f"INFO timeout_turn {turn}", "INFO timeout_match 0", "INFO rule 0")

    def _ask(self, *commands: str) -> str:
        deadline = self._send(*commands)
        while re.match("$|MESSAGE|DEBUG", reply := self._receive(deadline), re.IGNORECASE):
            pass
        return reply
