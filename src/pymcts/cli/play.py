"""`pymcts play`: a game against the engine, or the replay of a saved one."""

import contextlib
import random
import secrets
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from pymcts._support.arguments import whole
from pymcts._support.terminal import console
from pymcts._support.text import printable
from pymcts.arena import Player
from pymcts.arena.live import move_without_search
from pymcts.arena.parser import default_player
from pymcts.arena.players import closing_programs, game_for
from pymcts.cli.best_moves import Analysis
from pymcts.cli.board import action_cells, position_text
from pymcts.cli.placement import Device, placed_player
from pymcts.cli.replay import show_replay
from pymcts.cli.shared import GameName, Moves, OptionalPlayer, Threads
from pymcts.games import CHANCE, make_game
from pymcts.games.notation import list_moves, move_name, play_moves, read_move, spell
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS, SearchResult

_HELP = "Type a move, or: hint, undo, moves, new, quit (or their first letters)."
_MAX_UNATTENDED = 10_000  # Moves in a row without the person's.


def play(
    name: GameName,
    spec: OptionalPlayer = None,
    seat: Annotated[int, typer.Option(metavar="N", min=0, help="Yours; 1 moves second.")] = 0,
    moves: Moves = "",
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Step through a game of arena --save.")
    ] = None,
    number: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Which game to replay; by default, the first."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", min=0, help="Fixes the opponent's luck and the dice.")
    ] = None,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Play in the terminal, with hints and undo."""
    game = make_game(name)
    if replay:
        if spec or moves or seat:
            raise ValueError("a replay takes no player, --moves or --seat")
        show_replay(game, replay, number or 1)
        return
    if number:
        raise ValueError("--number chooses a game of --replay FILE")
    whole("--seat", seat, high=game.num_players - 1)
    start = play_moves(Playthrough.start(game), moves)
    seed = secrets.randbits(63) if seed is None else seed
    opponent = placed_player(spec, game, device, threads)
    with closing_programs(opponent):
        _InteractiveGame(start, opponent, seat, seed, threads).run()


class _InteractiveGame:
    """A person at the terminal, playing against the engine."""

    def __init__(
        self, start: Playthrough, opponent: Player, seat: int, seed: int, threads: int | None
    ) -> None:
        game = start.game
        adviser = default_player(game) if opponent.evaluator is None else opponent
        seen = game_for(adviser, game)
        make = partial(MCTS, seen, adviser.evaluator, adviser.config, threads=threads, seed=seed)
        self._mcts = cache(make)
        if game.num_players > 1:  # Alone, a person can play a game that cannot be searched.
            self._mcts()
        self._opponent, self._seat = opponent, seat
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
            action: int | None
            if line.mover == CHANCE:
                action = line.random_action(self._rng)
            elif self._opponent.evaluator is None:
                action = move_without_search(self._opponent, line, self._rng)
            else:
                action = self._search().action
            if action is None:
                self._say(f"Seat {line.mover} resigns. You win.", "bold")
                self._history.append(replace(line, mover=None, returns=()))
                return
            who = "Chance gives" if line.mover == CHANCE else f"Seat {line.mover} plays"
            self._say(f"{who} {move_name(line, action)}", "bold")
            self._history.append(line.after(action))
        else:
            raise ValueError(f"seat {self._seat} had no turn in {_MAX_UNATTENDED:,} moves")
        self._show()

    def _show(self) -> None:
        line = self._line
        last = None
        if len(self._history) > 1:
            _, last = action_cells(self._history[-2], line.actions[-1])
        self._out.print("", position_text(line, last), "", sep="\n")
        if line.mover is None:
            self._say(self._outcome(), "bold")
            self._say(f"Moves: {' '.join(spell(Playthrough.start(line.game), line.actions))}")
        elif len(self._history) <= line.game.num_players or line.game.grid_spec is None:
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
            return self._mcts().search(self._line.state)

    def _hint(self) -> None:
        if self._line.mover is None:
            self._say("The game is over.")
        else:
            with console(stderr=True).status("Thinking"):
                analysis = Analysis(self._line, self._mcts(), top=3)
            self._out.print("", analysis.display())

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
