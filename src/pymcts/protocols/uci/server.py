"""pymcts as a UCI engine: reads a GUI's commands, also while it searches."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from importlib.metadata import version

from pymcts._support.text import printable
from pymcts.errors import Error
from pymcts.games.chess import is_chess, played_on, uci_actions
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.engine import AllowedMoves, Engine
from pymcts.protocols.lines import Lines
from pymcts.protocols.uci.info import info_lines, spelled
from pymcts.protocols.uci.limits import Limits
from pymcts.protocols.uci.options import Option
from pymcts.search import SearchResult

LONGEST_COMMAND = 2**17  # `position` lists the whole game, and the longest has 17,697 plies.

_SLICE = 0.01  # seconds of search between two looks at the input
_REPORT_PERIOD = 1.0
_OPTIONS = (
    Option("Threads", "spin", "1", 1, 1024),
    Option("Hash", "spin", "1024", 1, 2**20),
    Option("MultiPV", "spin", "1", 1, 256),
    Option("Move Overhead", "spin", "10", 0, 60_000),
    Option("Ponder", "check", "false"),
    Option("UCI_Chess960", "check", "false"),
    Option("UCI_ShowWDL", "check", "false"),
    Option("SyzygyPath", "string", "<empty>"),  # unused, but lichess-bot fails without it
)
_COMMANDS = (
    "uci",
    "isready",
    "setoption",
    "ucinewgame",
    "position",
    "go",
    "stop",
    "ponderhit",
    "quit",
)


def serve_uci(engine: Engine, lines: Lines, write: Callable[[str], None]) -> None:
    """Answers commands until `quit` or the end of the input."""
    if not is_chess(engine.game):
        raise ValueError("UCI is for the game chess")
    engine.keeps_margin = False  # Move Overhead is the margin.
    _Server(engine, lines, lambda text: write(text + "\n")).run()


class _Server:
    def __init__(self, engine: Engine, lines: Lines, say: Callable[[str], None]) -> None:
        self._engine, self._lines, self._say = engine, lines, say
        self._values = {option.name: option.default for option in _OPTIONS}
        self._waiting: deque[list[str]] = deque()  # commands that came during a search
        self._has_ended = False  # the input
        self._line: Playthrough | None = engine.line  # None after a position that was refused
        self._position = ["startpos", "moves"]  # the words that set it up

    def run(self) -> None:
        while words := self._waiting.popleft() if self._waiting else self._read(math.inf):
            try:
                match words:
                    case ["quit", *_]:
                        return
                    case ["uci", *_]:
                        self._identify()
                    case ["isready", *_]:
                        self._say("readyok")
                    case ["setoption", "name", *rest]:
                        self._set(*" ".join(rest).partition(" value ")[::2])
                    case ["ucinewgame", *_]:
                        self._engine.forget_tree()
                    case ["position", *rest]:
                        self._set_up(rest if "moves" in rest else [*rest, "moves"])
                    case ["go", *rest]:
                        self._go(Limits.read(rest))
            except (ValueError, Error) as error:
                self._say(f"info string {printable(str(error))}")
                if words[0] == "go":  # A GUI would wait for ever.
                    self._say("bestmove (none)")

    def _read(self, seconds: float) -> list[str] | None:
        """The next command, without any unknown words before it. None if none comes in time."""
        deadline = time.monotonic() + seconds
        while not self._has_ended and (self._lines.has_more or time.monotonic() < deadline):
            with suppress(TimeoutError):
                line = self._lines.next(0.1)
                self._has_ended, words = line is None, (line or "").split()
                for start, word in enumerate(words):
                    if word in _COMMANDS:
                        return words[start:]
        return None

    def _identify(self) -> None:
        self._say(f"id name pymcts {version('pymcts')}\nid author the pymcts project")
        for option in _OPTIONS:
            threads = str(self._engine.threads)
            self._say(str(option._replace(default=threads) if option.name == "Threads" else option))
        self._say("uciok")

    def _set(self, name: str, value: str) -> None:
        name = name.removesuffix(" value")
        option = next((each for each in _OPTIONS if each.name.lower() == name.lower()), None)
        if option is None:
            raise ValueError(f"there is no option {name!r:.40}")
        self._values[option.name] = option.checked(value)
        if option.name == "Threads":
            self._engine.use_threads(int(value))
        elif option.name == "Hash":
            self._engine.limit_memory(int(value))

    def _set_up(self, words: list[str]) -> None:
        """A GUI sends the whole game for each move, so only the moves that are new are played."""
        line, self._line, known = self._line, None, len(self._position)
        if line is None or words[:known] != self._position:
            known = words.index("moves") + 1
            if words[0] not in ("startpos", "fen"):
                raise ValueError("a position begins with startpos or fen")
            fen = " ".join(words[1 : known - 1]) if words[0] == "fen" else None
            line = played_on(Playthrough.start(self._engine.game, fen))
        for word in words[known:]:
            if (action := uci_actions(line).get(word)) is None:
                raise ValueError(f"{word!r:.40} is illegal in {line.game.state_text(line.state)}")
            line = played_on(line.after(action))
        self._line, self._position = line, words

    def _go(self, limits: Limits) -> None:
        if (line := self._line) is None:
            raise ValueError("the last position was refused")
        if line.mover is None:
            self._say(f"info depth 0 score {'mate' if any(line.returns) else 'cp'} 0")
            self._say("bestmove (none)")
            return
        legal = uci_actions(line)
        named = sorted({legal[move] for move in limits.moves if move in legal})
        allowed = AllowedMoves(named) if named else None
        seconds = limits.seconds(line.mover, int(self._values["Move Overhead"]))
        actions: Sequence[int] = ()
        if limits.flags:  # The move must then wait for the GUI's word, even if the search ends.
            actions, word = self._search(line, allowed, None, None, endless=True)
            while word is None:
                word = self._attend(math.inf, endless=True)
            actions = () if word == "ponderhit" else actions
        if not actions:
            actions, _ = self._search(line, allowed, seconds, limits.simulations, endless=False)
        self._say(
            "bestmove " + " ponder ".join(spelled(line, actions[:2], self._is_on("UCI_Chess960")))
        )

    def _search(
        self,
        line: Playthrough,
        allowed: AllowedMoves | None,
        seconds: float | None,
        simulations: int | None,
        *,
        endless: bool,
    ) -> tuple[Sequence[int], str | None]:
        """The best line, and the command that ended the search, if one did."""
        engine, word = self._engine, None
        if not engine.searches:
            return [engine.best_move(line, seconds, allowed)], None
        engine.mcts._try_at_least(int(self._values["MultiPV"]))
        due = time.monotonic() + _REPORT_PERIOD
        snapshots = engine.analyse(
            line, _SLICE, seconds, allowed, endless=endless, simulations=simulations
        )
        with closing(snapshots):
            for result in snapshots:
                word = None if result.stats.stopped_by else self._attend(0, endless)
                if word or result.stats.stopped_by or time.monotonic() >= due:
                    self._report(line, result)
                    due = time.monotonic() + _REPORT_PERIOD
                if word:
                    break
        return result.principal_variation, word

    def _attend(self, seconds: float, endless: bool) -> str | None:
        """Reads commands during a search. Returns the one that ends it, if that comes in time."""
        while words := self._read(seconds):
            if words[0] == "isready":
                self._say("readyok")
                continue
            self._waiting.append(words)
            if words[0] in ("stop", "quit") or (endless and words[0] in ("ponderhit", "go")):
                return words[0]
        return "quit" if self._has_ended and endless else None

    def _report(self, line: Playthrough, result: SearchResult) -> None:
        count, flags = (
            int(self._values["MultiPV"]),
            map(self._is_on, ("UCI_Chess960", "UCI_ShowWDL")),
        )
        for text in info_lines(line, self._engine.mcts, result, count, *flags):
            self._say(text)

    def _is_on(self, name: str) -> bool:
        return self._values[name] == "true"
