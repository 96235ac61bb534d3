"""A UCI engine as a player."""

import re

from pymcts.games import Game
from pymcts.games.chess import USUAL_START, first_fen, is_chess, is_chess960, uci_actions, uci_names
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.opponent import Opponent
from pymcts.protocols.process import OpponentError
from pymcts.protocols.uci.options import Option

_DEFAULT_SECONDS = 0.1
_LIMITS = "nodes", "depth"


class UciOpponent(Opponent):
    _QUIT = "quit"
    _SETS_UP = True

    def __init__(
        self,
        game: Game,
        words: list[str],
        seconds: float | None,
        timeout: float | None,
        options: dict[str, str],
    ) -> None:
        """`options` are the engine's own, and `nodes` and `depth`, which limit each search."""
        if not is_chess(game):
            raise ValueError("a UCI engine plays only the game chess")
        super().__init__(game, words, seconds, timeout)
        limits = {name: options[name] for name in _LIMITS if name in options}
        for name, value in limits.items():
            if not re.fullmatch("[1-9][0-9]{0,17}", value):
                raise ValueError(f"{name} must be a whole number above 0, not {value!r}")
        if seconds or not limits:
            limits["movetime"] = str(max(round(1000 * (seconds or _DEFAULT_SECONDS)), 1))
        self._go = " ".join(["go", *(f"{name} {value}" for name, value in limits.items())])
        self._options = {name: value for name, value in options.items() if name not in _LIMITS}
        if "uci_elo" in map(str.lower, options):  # which means nothing without this
            self._options = {"UCI_LimitStrength": "true"} | self._options
        self._declared: dict[str, Option] = {}
        self._position: list[str] = []  # the words of the command that sets up `_known`
        self._is_960 = False

    def _move(self, line: Playthrough) -> int:
        if (unseen := self._unseen(line)) is None:
            self._new_game(line)
            unseen = line.actions
        for action in unseen:
            self._follow(action)
        _, *words = self._ask("bestmove", " ".join(self._position), self._go)[-1].split()
        if (chosen := uci_actions(line).get(words[0] if words else "")) is None:
            raise OpponentError(f"played the illegal move {' '.join(words[:1])!r:.40}")
        self._follow(chosen)
        return chosen

    def _follow(self, action: int) -> None:
        assert self._known is not None
        self._position += ["moves"] * (self._known.plies == 0)
        self._position.append(uci_names(self._known, self._is_960)[action])
        self._known = self._known.after(action)

    def _new_game(self, line: Playthrough) -> None:
        if self._process is None:
            declared = filter(None, map(Option.read, self._ask("uciok", "uci")))
            self._declared, self._is_960 = {each.name.lower(): each for each in declared}, False
            for name, value in self._options.items():
                self._set(name, value)
        fen = first_fen(line)
        if is_chess960(fen) != self._is_960:
            self._is_960 = not self._is_960
            self._set("UCI_Chess960", str(self._is_960))
        self._ask("readyok", "ucinewgame", "isready")
        self._position = ["position", "startpos" if fen == USUAL_START else f"fen {fen}"]
        self._known = Playthrough.start(line.game, line.position)

    def _set(self, name: str, value: str) -> None:
        if (option := self._declared.get(name.lower())) is None:
            known = ", ".join(each.name for each in self._declared.values()) or "none"
            raise OpponentError(f"has no option {name}; it has {known!r:.600}")
        try:
            self._send(f"setoption name {option.name} value {option.checked(value)}")
        except ValueError as error:
            raise OpponentError(f"cannot take that option: {error}") from None

    def _ask(self, last_word: str, *commands: str) -> list[str]:
        """The options that it declares meanwhile, and then the line that begins with that word."""
        deadline, kept = self._send(*commands), []
        while (reply := self._receive(deadline)).split()[:1] != [last_word]:
            kept += [reply] * reply.startswith("option")
        return [*kept, reply]
