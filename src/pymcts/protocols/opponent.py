"""Another program as a player. It is started for its first move, and without a shell."""

import time
from abc import ABC, abstractmethod

from pymcts.games import Game
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.process import OpponentError, Process

_PATIENCE = 60.0  # seconds for a reply, beyond the time for a move


class Opponent(ABC):
    """Follows one game at a time. It is told only the moves that it has not seen."""

    _NEWLINE = "\n"
    _QUIT: str
    _SETS_UP = False  # whether it can be told a position to begin from

    def __init__(
        self, game: Game, words: list[str], seconds: float | None, timeout: float | None
    ) -> None:
        self._game, self._words, self._seconds = game, words, seconds
        self._timeout = timeout or _PATIENCE + (seconds or 0)
        self._process: Process | None = None
        self._known: Playthrough | None = None  # the position that the program has

    def move(self, line: Playthrough) -> int | None:
        """None if it resigns. After an error the program is gone, and the next call starts anew."""
        if line.position is not None and not self._SETS_UP:
            raise OpponentError("can only play from the initial state")
        try:
            return self._move(line)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise OpponentError(
                    f"gave no reply in {self._timeout:g} s (add ,timeout=SECONDS to wait longer)"
                ) from None
            raise

    def close(self) -> None:
        process, self._process, self._known = self._process, None, None
        if process:
            process.close()

    @abstractmethod
    def _move(self, line: Playthrough) -> int | None: ...

    def _unseen(self, line: Playthrough) -> tuple[int, ...] | None:
        """The moves from the program's position to `line`. None if it needs a new game."""
        return None if self._known is None else line.actions_since(self._known)

    def _send(self, *commands: str) -> float:
        """Starts the program if need be. Returns the time by which it has to reply."""
        self._process = self._process or Process(self._words, self._QUIT + self._NEWLINE)
        self._process.send("".join(command + self._NEWLINE for command in commands))
        return time.monotonic() + self._timeout

    def _receive(self, deadline: float) -> str:
        assert self._process is not None
        return self._process.receive(deadline).strip()
