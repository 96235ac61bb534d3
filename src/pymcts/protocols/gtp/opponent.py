"""A GTP program as a player."""

import re

from pymcts._support.text import printable
from pymcts.games import Game
from pymcts.games.go import area_lead, is_go, komi_of
from pymcts.games.go_setup import go_move
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.gtp.notation import COLOURS, PASS, Vertices
from pymcts.protocols.lines import LONGEST_LINE
from pymcts.protocols.opponent import Opponent
from pymcts.protocols.process import OpponentError


class _RefusalError(OpponentError):
    """A GTP command failed, and the program is still there."""


class GtpOpponent(Opponent):
    _QUIT = "quit"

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
        """The program has passed. The stones that it takes for dead count as alive under our
        rules, so the game could go to its real loser."""
        try:
            names = self._ask("final_status_list dead", whole=True).split()
        except _RefusalError:  # Some programs judge only a game that has ended.
            return
        dead = [cell for name in names if (cell := self._vertices.cell(name)) is not None]
        sign, komi = -1 if line.mover else 1, komi_of(line.game)
        counted_lead = sign * (area_lead(line.game, line.state) - komi)
        real_lead = sign * (area_lead(line.game, line.state, dead) - komi)
        if counted_lead <= 0 <= real_lead and counted_lead < real_lead:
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
        """The program has played its first answer. That is undone, or else the game is replayed."""
        try:
            self._ask("undo")
            self._known = line
        except _RefusalError:
            self._known = None
        return self._generate(command, line, *arguments)

    def _generate(self, command: str, line: Playthrough, *arguments: str) -> str:
        """Tells the program the moves that it has not seen, and asks for its own."""
        known = self._known
        if known is None or self._unseen(line) is None:
            known = self._new_game()
        for played in line.actions[known.plies :]:
            assert known.mover is not None
            if not self._is_forced_pass(known):
                self._ask(f"play {COLOURS[known.mover]} {self._vertices.name(known, played)}")
            known = known.after(played)
        assert line.mover is not None
        return self._ask(" ".join([command, COLOURS[line.mover], *arguments]))

    def _is_forced_pass(self, line: Playthrough) -> bool:
        """Othello programs neither send nor expect a pass that is the only move."""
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
