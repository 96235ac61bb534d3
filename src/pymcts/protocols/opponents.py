"""Other programs as players. Each is started for its first move, and without a shell."""

import os
import re
import shlex
import shutil
import time
from abc import ABC, abstractmethod

from pymcts._support.text import printable
from pymcts.games import Game
from pymcts.games.go import area_lead, is_go, komi_of
from pymcts.games.go_setup import go_move
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import spec_of
from pymcts.protocols.lines import LONGEST_LINE
from pymcts.protocols.notation import COLOURS, PASS, Vertices, gomoku_grid, point_name, read_point
from pymcts.protocols.process import OpponentError, Process

OPPONENTS = "gtp:", "gomocup:"

_PATIENCE = 60.0  # seconds for a reply, beyond the time for a move
_GOMOCUP_SECONDS = 1.0
_OPTION = re.compile(r",(seconds|timeout)=([^,\s]*)$")


class _RefusalError(OpponentError):
    """A GTP command failed, and the program is still there."""


def make_opponent(spec: str, game: Game) -> "Opponent":
    """From `gtp:COMMAND` or `gomocup:COMMAND`, which `,seconds=S` and `,timeout=S` may follow."""
    protocol, _, command = spec.partition(":")
    if not spec.isprintable():
        raise ValueError(f"{spec!r} holds a character that cannot be printed")
    options: dict[str, float] = {}
    while found := _OPTION.search(command):
        name, value, command = found[1], found[2], command[: found.start()]
        if name in options:
            raise ValueError(f"the option {name} is given twice")
        if not re.fullmatch(r"[0-9]{0,5}\.?[0-9]+", value) or not 0 < float(value) <= 86_400:
            raise ValueError(f"{name} must be a number of seconds, up to a day, not {value!r}")
        options[name] = float(value)
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise ValueError(f"cannot read the command of {spec}: {str(error).lower()}") from None
    if not words:
        raise ValueError(f"name a program after {protocol}:, as in gtp:'gnugo --mode gtp'")
    if (program := shutil.which(os.path.expanduser(words[0]))) is None:  # noqa: PTH111 (Path drops "./")
        raise ValueError(f"{spec}: there is no program {words[0]} that can be run")
    kind = _GtpOpponent if protocol == "gtp" else _GomocupOpponent
    return kind(game, [program, *words[1:]], options.get("seconds"), options.get("timeout"))


class Opponent(ABC):
    """Follows one game at a time. It is told only the moves that it has not seen."""

    _NEWLINE = "\n"
    _FAREWELL = ""

    def __init__(
        self, game: Game, words: list[str], seconds: float | None, timeout: float | None
    ) -> None:
        self._game, self._words, self._seconds = game, words, seconds
        self._timeout = timeout or _PATIENCE + (seconds or 0)
        self._process: Process | None = None
        self._known: Playthrough | None = None  # the position that the program has

    def move(self, line: Playthrough) -> int | None:
        """None if it resigns. After an error the program is gone, and the next call starts anew."""
        try:
            action = self._move(line)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise OpponentError(
                    f"gave no reply in {self._timeout:g} s (add ,timeout=SECONDS to wait longer)"
                ) from None
            raise
        return action

    def close(self) -> None:
        process, self._process, self._known = self._process, None, None
        if process:
            process.close()

    @abstractmethod
    def _move(self, line: Playthrough) -> int | None: ...

    def _send(self, *commands: str) -> float:
        """Starts the program if need be. Returns the time by which it has to reply."""
        self._process = self._process or Process(self._words, self._FAREWELL + self._NEWLINE)
        self._process.send("".join(command + self._NEWLINE for command in commands))
        return time.monotonic() + self._timeout

    def _receive(self, deadline: float) -> str:
        assert self._process is not None
        return self._process.receive(deadline).strip()


class _GtpOpponent(Opponent):
    _FAREWELL = "quit"

    def __init__(
        self, game: Game, words: list[str], seconds: float | None, timeout: float | None
    ) -> None:
        super().__init__(game, words, seconds, timeout)
        self._vertices = Vertices(game)
        if seconds is not None and not seconds.is_integer():
            raise ValueError(f"GTP takes only whole seconds, not {seconds:g}")

    def _move(self, line: Playthrough) -> int | None:
        if self._is_forced_pass(line):
            return line.options()[0]
        reply = self._generate("genmove", line)
        if is_go(line.game):
            reply = self._under_our_rules(line, reply)
        if reply.lower() == "resign":
            self._known = None
            return None
        if (action := self._vertices.action(line, reply)) is None:
            raise OpponentError(f"played the illegal move {reply!r:.60}")
        self._known = line.after(action)
        return action

    def _under_our_rules(self, line: Playthrough, reply: str) -> str:
        """Most Go programs by default leave dead stones on the board, and bar only the simple ko.

        GTP has no command for the rules, so such a program is asked again for a move that fits.
        """
        if reply.lower() == PASS and self._knows("kgs-genmove_cleanup"):
            reply = self._generate_again("kgs-genmove_cleanup", line)
        elif reply.lower() == PASS and self._knows("final_status_list"):
            self._refuse_if_dead_stones_decide(line)
        if self._breaks_only_superko(line, reply):
            if not self._knows("restricted_genmove"):
                raise OpponentError(
                    f"played {reply}, which repeats an earlier board; set it to positional superko"
                )
            points = (self._vertices.name(line, action) for action in line.options()[:-1])
            reply = self._generate_again("restricted_genmove", line, *points)
        return reply

    def _breaks_only_superko(self, line: Playthrough, reply: str) -> bool:
        action = self._vertices.go_action(reply)
        if action is None or action in line.options():
            return False
        return go_move(line, line.plies % 2, action) is not None

    def _refuse_if_dead_stones_decide(self, line: Playthrough) -> None:
        """After its pass. The stones would count as alive, and the game would go to the loser."""
        try:
            names = self._ask("final_status_list dead", whole=True).split()
        except _RefusalError:  # Some programs judge only a game that has ended.
            return
        dead = [cell for name in names if (cell := self._vertices.cell(name)) is not None]
        sign, komi = -1 if line.mover else 1, komi_of(line.game)
        counted, meant = (sign * (area_lead(line.game, line.state, d) - komi) for d in ([], dead))
        if counted <= 0 <= meant and counted < meant:
            raise OpponentError(
                f"passed without capturing {printable(' '.join(names)):.100}, which it takes for "
                "dead and the rules count as alive. It does not know kgs-genmove_cleanup, so set "
                "it to capture all dead stones"
            )

    def _knows(self, command: str) -> bool:
        try:
            return self._ask(f"known_command {command}").lower() == "true"
        except _RefusalError:
            return False

    def _generate_again(self, command: str, line: Playthrough, *arguments: str) -> str:
        """The program has played its first answer, so that is taken back or the game told anew."""
        try:
            self._ask("undo")
            self._known = line
        except _RefusalError:
            self._known = None
        return self._generate(command, line, *arguments)

    def _generate(self, command: str, line: Playthrough, *arguments: str) -> str:
        """Tells the program the moves that it has not seen, and asks for its own."""
        unseen = self._known and line.actions_since(self._known)
        known = self._known if unseen is not None and self._known else self._new_game()
        for played in line.actions[known.plies :]:
            assert known.mover is not None
            if not self._is_forced_pass(known):
                self._ask(f"play {COLOURS[known.mover]} {self._vertices.name(known, played)}")
            known = known.after(played)
        assert line.mover is not None
        return self._ask(" ".join([command, COLOURS[line.mover], *arguments]))

    def _is_forced_pass(self, line: Playthrough) -> bool:
        """Othello programs leave those out."""
        first, *others = line.options()
        return not (others or is_go(line.game)) and self._vertices.name(line, first) == PASS

    def _new_game(self) -> Playthrough:
        grid = self._vertices.grid
        sides = [grid.columns] if grid.rows == grid.columns else [grid.columns, grid.rows]
        self._ask(f"boardsize {' '.join(map(str, sides))}")
        self._ask("clear_board")
        if is_go(self._game):
            self._ask(f"komi {komi_of(self._game):.12g}")
        if self._seconds is not None:
            self._ask(f"time_settings 0 {self._seconds:.0f} 1")
        return Playthrough.start(self._game)

    def _ask(self, command: str, *, whole: bool = False) -> str:
        """The reply's first line, or the whole. A banner or a log line before it is passed over."""
        deadline = self._send(command)
        while not (found := re.fullmatch(r"([=?])[0-9]*(\s.*)?", self._receive(deadline))):
            pass
        text = (found[2] or "").strip()
        while more := self._receive(deadline):
            text = f"{text} {more}"[:LONGEST_LINE] if whole else text
        if found[1] == "?":
            raise _RefusalError(f"refused `{command}`: {printable(text):.200}")
        return text


class _GomocupOpponent(Opponent):
    _NEWLINE = "\r\n"
    _FAREWELL = "END"

    def __init__(
        self, game: Game, words: list[str], seconds: float | None, timeout: float | None
    ) -> None:
        super().__init__(game, words, seconds or _GOMOCUP_SECONDS, timeout)
        self._grid, spec = gomoku_grid(game), spec_of(game)
        if spec and int(spec.options.get("connect", 5)) != 5:
            raise ValueError("a Gomocup program plays only for five in a row")

    def _move(self, line: Playthrough) -> int:
        grid, unseen = self._grid, self._known and line.actions_since(self._known)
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
