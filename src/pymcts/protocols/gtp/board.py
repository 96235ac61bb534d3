"""The game that a GTP controller sets up and plays: its rules, its moves and their history."""

from collections.abc import Sequence

from pymcts.games.go import LARGEST_KOMI, area_lead, dead_stones, is_go, komi_of
from pymcts.games.go_setup import go_move, go_turn, replay_go
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.engine import Engine
from pymcts.protocols.gtp.handicap import with_handicap
from pymcts.protocols.gtp.notation import PASS, Vertices, lead_text, result_text
from pymcts.protocols.gtp.sgf import Record


class Board:
    """Keeps the engine's `line` up to date. A method that raises has changed nothing.

    White gets a point for each handicap stone, as under Chinese rules. Those points are
    added to the komi of the engine's game, so that the search plays for the true result.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.vertices = Vertices(engine.game)
        self.is_go = is_go(engine.game)
        self._komi, self._handicap = komi_of(engine.game) if self.is_go else 0, 0
        self._undo_stack: list[tuple[int, ...]] = []  # the game's actions before each move

    @property
    def line(self) -> Playthrough:
        return self._engine.line

    # --- Setting up

    def resize(self, columns: int, rows: int) -> None:
        if (columns, rows) != (self.vertices.grid.columns, self.vertices.grid.rows):
            self._engine.resize(columns, rows)
            self.vertices = Vertices(self._engine.game)

    def clear(self) -> None:
        self.set_komi(self._komi, handicap=0)
        self._begin([()])

    def set_komi(self, komi: float, handicap: int | None = None, size: int | None = None) -> None:
        """The position stays, unless the size changes. Any game but Go ignores it."""
        handicap = self._handicap if handicap is None else handicap
        total = min(max(komi + handicap, -LARGEST_KOMI), LARGEST_KOMI)
        if size not in (None, self.vertices.grid.columns):
            self._engine.change_rules(size=size, komi=total)
            self.vertices = Vertices(self._engine.game)
        elif self.is_go and total != komi_of(self._engine.game):
            actions = self.line.actions
            self._engine.change_rules(komi=total)
            self._engine.line = self._replayed(actions)
        self._komi, self._handicap = komi, handicap

    def place_handicap(self, points: Sequence[int | None]) -> None:
        """None stands for a word that names no point."""
        cells = self.line.game.grid_cells(self.line.state)
        if set(cells) != {EMPTY}:
            raise ValueError("board not empty")
        if None in points or not 2 <= len(set(points)) == len(points) < len(cells):
            raise ValueError("bad vertex list")
        self.set_komi(self._komi, len(points))
        self._begin([with_handicap(self.line.game, points).actions])

    def load(self, record: Record) -> None:
        self.set_komi(
            self._komi if record.komi is None else record.komi, record.handicap, record.size
        )
        self._begin([position.actions for position in record.positions])

    def _begin(self, history: list[tuple[int, ...]]) -> None:
        *self._undo_stack, last = history
        self._engine.line = self._replayed(last)

    # --- Playing

    @property
    def mover(self) -> int:
        """Whose turn it is, or would be if the game went on."""
        return self.line.plies % 2 if self.line.mover is None else self.line.mover

    def turn_of(self, seat: int) -> Playthrough | None:
        """The position with that seat to move, or None if there is no way to it.

        In Go there always is one. Elsewhere a colour moves twice only if the other can pass.
        """
        line = self.line
        if self.is_go:
            return go_turn(line, seat)
        if line.mover == 1 - seat and (passing := self.vertices.action(line, PASS)) is not None:
            line = line.after(passing)
        return line if line.mover == seat else None

    def play(self, seat: int, vertex: str) -> None:
        if (moved := self._after(seat, vertex)) is None:
            raise ValueError("illegal move")
        self.move_to(moved)

    def move_to(self, line: Playthrough) -> None:
        self._undo_stack.append(self.line.actions)
        self._engine.line = line

    def undo(self) -> None:
        if not self._undo_stack:
            raise ValueError("cannot undo")
        self._engine.line = self._replayed(self._undo_stack.pop())

    def _after(self, seat: int, vertex: str) -> Playthrough | None:
        if self.is_go:
            action = self.vertices.go_action(vertex)
            return None if action is None else go_move(self.line, seat, action)
        if self.line.mover is None and vertex.lower() == PASS:
            return self.line
        turn = self.turn_of(seat)
        if turn is None or (action := self.vertices.action(turn, vertex)) is None:
            return None
        return turn.after(action)

    def _replayed(self, actions: tuple[int, ...]) -> Playthrough:
        game = self._engine.game
        return (
            replay_go(game, actions) if self.is_go else Playthrough.start(game).after_all(actions)
        )

    # --- Scoring

    def dead_cells(self) -> list[int]:
        return dead_stones(self.line.game, self.line.state) if self.is_go else []

    def score(self) -> str:
        line = self.line
        if self.is_go:
            lead = area_lead(line.game, line.state, self.dead_cells())
            return lead_text(lead - self._komi - self._handicap)
        if line.mover is not None:
            raise ValueError("cannot score")
        return result_text(line)
