"""A person at the terminal, playing against a player."""

import contextlib
import random
import sys
from dataclasses import replace
from functools import cache

from rich.text import Text

from pymcts._support.terminal import console
from pymcts._support.text import printable
from pymcts.arena import Player
from pymcts.arena.live import move_without_search
from pymcts.arena.parser import default_player
from pymcts.arena.players import make_search
from pymcts.cli.best_moves import Analysis
from pymcts.cli.board import action_cells, seat_text
from pymcts.games import CHANCE
from pymcts.games.game import hides_information, sides_of
from pymcts.games.notation import list_moves, move_name, read_move, spell
from pymcts.games.playthrough import Playthrough

_HELP = "Type a move, or: hint{undo}, moves, new, quit (or their first letters)."
_MOST_MOVES_BETWEEN_TURNS = 10_000


class TerminalGame:
    def __init__(
        self, start: Playthrough, opponent: Player, seat: int, seed: int, threads: int | None
    ) -> None:
        game = start.game
        # One search gives the hints and, if the opponent searches, its moves too.
        adviser = default_player(game) if opponent.evaluator is None else opponent
        self._mcts = cache(lambda: make_search(adviser, game, threads=threads, seed=seed))
        # An opponent that cannot search this game is refused at once. A game for one has no
        # opponent, so it can be played even if it cannot be searched for a hint.
        if game.num_players > 1:
            self._mcts()
        self._opponent, self._seat = opponent, seat
        self._has_secrets = hides_information(game)  # Any move of the others may then be one.
        undo = "" if self._has_secrets else ", undo"
        self._help, self._at_end = _HELP.format(undo=undo), f"new{undo} or quit: "
        self._rng = random.Random(seed)
        self._out = console()
        self._history = [start]

    @property
    def _line(self) -> Playthrough:
        return self._history[-1]

    def run(self) -> None:
        if sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 (importing it gives input() line editing)
        if self._line.game.num_players == 1:
            self._say("You play alone.")
        else:
            self._say(f"You have seat {self._seat} against {self._opponent.name}.")
        self._say(self._help, "dim")
        self._play_others()
        while (text := self._ask()) is not None:
            try:
                action = self._read(text)  # First, since a move may be named like a command.
            except ValueError as error:
                if text.lower() in ("quit", "q", "exit"):
                    return
                self._run_command(text.lower(), complaint=str(error))
            else:
                self._history.append(self._line.after(action))
                self._play_others()

    def _run_command(self, word: str, complaint: str) -> None:
        match word:
            case "hint" | "h":
                self._hint()
            case "undo" | "u":
                self._undo()
            case "moves" | "m":
                self._say(list_moves(self._line) or "The game is over.")
            case "new" | "n":
                del self._history[1:]
                self._play_others()
            case "help" | "?" | "":
                self._say(self._help, "dim")
            case _:
                self._say(self._help if self._line.mover is None else complaint, "red")

    def _ask(self) -> str | None:
        try:
            text = input("Your move: " if self._line.mover is not None else self._at_end)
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

    def _play_others(self) -> None:
        """Lets the others move until it is the person's turn, and shows the position."""
        for _ in range(_MOST_MOVES_BETWEEN_TURNS):
            line = self._line
            if line.mover in (None, self._seat):
                break
            action: int | None
            if line.mover == CHANCE:
                action = line.random_action(self._rng)
            elif self._opponent.evaluator is None:
                action = move_without_search(self._opponent, line, self._rng)
            else:
                with console(stderr=True).status("Thinking"):
                    action = self._mcts().search(line.state).action
            if action is None:
                self._say(f"Seat {line.mover} resigns. You win.", "bold")
                self._history.append(replace(line, mover=None, returns=()))
                return
            who = "Chance gives" if line.mover == CHANCE else f"Seat {line.mover} plays"
            if not self._has_secrets:
                self._say(f"{who} {move_name(line, action)}", "bold")
            self._history.append(line.after(action))
        else:
            raise ValueError(
                f"seat {self._seat} had no turn in {_MOST_MOVES_BETWEEN_TURNS:,} moves"
            )
        self._show()

    def _show(self) -> None:
        line = self._line
        last = None
        if len(self._history) > 1:
            _, last = action_cells(self._history[-2], line.actions[-1])
        self._out.print("", seat_text(line, self._seat, last), "", sep="\n")
        if line.mover is None:
            self._say(self._outcome(), "bold")
            if not self._has_secrets:
                start = Playthrough.start(line.game, line.position)
                self._say(f"Moves: {' '.join(spell(start, line.actions))}")
        elif (
            self._has_secrets
            or len(self._history) <= line.game.num_players
            or line.game.grid_spec is None
        ):
            self._say(f"Legal moves: {list_moves(line)}", "dim")

    def _outcome(self) -> str:
        sides = sides_of(self._line.game)
        by_side = dict(zip(sides, self._line.returns, strict=True))
        own, returns = by_side.pop(sides[self._seat]), by_side.values()
        if not returns or not self._line.game.zero_sum:
            others = f", against {', '.join(f'{value:g}' for value in returns)}" * bool(returns)
            return f"Game over: your return is {own:g}{others}."
        return "You win." if own > max(returns) else "You lose." if own < max(returns) else "Draw."

    def _hint(self) -> None:
        if self._line.mover is None:
            self._say("The game is over.")
        else:
            with console(stderr=True).status("Thinking"):
                analysis = Analysis(self._line, self._mcts(), top=3)
            self._out.print("", analysis.display())

    def _undo(self) -> None:
        turns = [n for n, line in enumerate(self._history[:-1]) if line.mover == self._seat]
        if self._has_secrets:
            self._say("A move cannot be taken back in a game with hidden information.", "red")
        elif turns:
            del self._history[turns[-1] + 1 :]
            self._show()
        else:
            self._say("There is no move of yours to take back.", "red")

    def _say(self, text: str, style: str = "") -> None:
        self._out.print(Text(printable(text), style))
