"""A person at the terminal, playing against the engine."""

import contextlib
import random
import sys

from rich.text import Text

from pymcts._support.terminal import console, printable
from pymcts.arena import Player, Playthrough, default_player, game_for
from pymcts.cli.analysis import Analysis
from pymcts.cli.board import Board
from pymcts.cli.notation import list_moves, move_names, read_move, spell
from pymcts.games import CHANCE
from pymcts.search import MCTS, SearchResult

_HELP = "Type a move, or: hint, undo, moves, new, quit (or their first letters)."
_MAX_UNATTENDED = 10_000  # Moves in a row without the person's.


class Sitting:
    def __init__(
        self, start: Playthrough, opponent: Player, seat: int, seed: int, threads: int | None
    ) -> None:
        game = start.game
        adviser = default_player(game) if opponent.evaluator is None else opponent
        seen = game_for(adviser, game)
        self._mcts = MCTS(seen, adviser.evaluator, adviser.config, threads=threads, seed=seed)
        self._opponent, self._seat = opponent, seat
        self._rng = random.Random(seed)
        self._board = Board(game)
        self._out = console()
        self._history = [start]

    @property
    def _line(self) -> Playthrough:
        return self._history[-1]

    def run(self) -> None:
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 (importing it gives input() line editing)
        alone = self._line.game.num_players == 1
        against = "You play alone" if alone else f"You have seat {self._seat} against"
        self._say(against + ("." if alone else f" {self._opponent.name}."))
        self._say(_HELP, "dim")
        self._resume()
        commands = {
            "hint": self._hint,
            "undo": self._undo,
            "moves": lambda: self._say(list_moves(self._line) or "The game is over."),
            "new": self._restart,
        }
        while (text := self._ask()) is not None:
            try:
                action = self._read(text)
            except ValueError as error:
                word = text.lower()
                if word in ("quit", "q", "exit"):
                    return
                if word in ("", "help", "?"):
                    self._say(_HELP, "dim")
                elif found := [run for name, run in commands.items() if word in (name, name[0])]:
                    found[0]()
                else:
                    self._say(str(error) if self._line.mover is not None else _HELP, "red")
            else:
                self._history.append(self._line.after(action))
                self._resume()

    def _ask(self) -> str | None:
        try:
            text = input("Your move: " if self._line.mover is not None else "new, undo or quit: ")
        except EOFError:
            print()
            return None
        except KeyboardInterrupt:
            print()
            raise
        if not sys.stdin.isatty():
            self._say(text)  # No terminal has echoed it.
        return text.strip()

    def _read(self, text: str) -> int:
        action, end = read_move(self._line, text)
        if end < len(text):
            raise ValueError(f"{text!r} is not one move: {list_moves(self._line)}")
        return action

    def _resume(self) -> None:
        """Lets the others move until it is the person's turn, and shows the position."""
        for _ in range(_MAX_UNATTENDED):
            line = self._line
            if line.mover in (None, self._seat):
                break
            if line.mover == CHANCE or self._opponent.evaluator is None:
                action = line.random_action(self._rng)
            else:
                action = self._search().action
            who = "Chance gives" if line.mover == CHANCE else f"Seat {line.mover} plays"
            self._say(f"{who} {move_names(line)[action]}", "bold")
            self._history.append(line.after(action))
        else:
            raise ValueError(f"seat {self._seat} had no turn in {_MAX_UNATTENDED:,} moves")
        self._show()

    def _show(self) -> None:
        line = self._line
        last = self._board.trace(*self._history[-2:])[1] if len(self._history) > 1 else None
        self._out.print("", self._board.text(line, last), "", sep="\n")
        if line.mover is None:
            self._say(self._outcome(), "bold")
            self._say(f"Moves: {' '.join(spell(Playthrough.start(line.game), line.actions))}")
        elif len(self._history) <= line.game.num_players or not self._board.cells:
            self._say(f"Legal moves: {list_moves(line)}", "dim")

    def _outcome(self) -> str:
        returns = list(self._line.returns)
        own = returns.pop(self._seat)
        if not returns or not self._line.game.zero_sum:
            others = f", against {', '.join(f'{value:g}' for value in returns)}" * bool(returns)
            return f"Game over: your return is {own:g}{others}."
        return "You win." if own > max(returns) else "You lose." if own < max(returns) else "Draw."

    def _search(self) -> SearchResult:
        with console(stderr=True).status("Thinking"):
            return self._mcts.search(self._line.state)

    def _hint(self) -> None:
        if self._line.mover is None:
            self._say("The game is over.")
        else:
            self._out.print("", Analysis(self._line, self._search(), top=3).display(self._board))

    def _undo(self) -> None:
        turns = [n for n, line in enumerate(self._history[:-1]) if line.mover == self._seat]
        if turns:
            del self._history[turns[-1] + 1 :]
            self._show()
        else:
            self._say("There is no move of yours to take back.", "red")

    def _restart(self) -> None:
        del self._history[1:]
        self._resume()

    def _say(self, text: str, style: str = "") -> None:
        self._out.print(Text(printable(text), style))
