"""What happened in each iteration: as Imperfecto's three JSON files, data frames, or a plot."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from pymcts._support.arguments import whole
from pymcts._support.files import save_figure, write_atomically
from pymcts._support.optional import require
from pymcts.regret.game import Game, NormalGame
from pymcts.regret.sequence_form import Floats

if TYPE_CHECKING:
    import pandas

_MAX_NUMBERS: Final = 50_000_000
_ENTRY_OVERHEAD: Final = 50  # What an entry's Python objects take, counted in numbers.


@dataclass(frozen=True)
class Entry:
    """One iteration's game, and the strategies as they were before the players learned from it."""

    iteration: int
    terminal: int
    """The number of the terminal history that was played."""
    strategies: list[Floats]
    averages: list[Floats]


class Log:
    """Made and filled by a `Trainer`."""

    def __init__(self, game: Game, names: Sequence[str], every: int | None) -> None:
        if len(set(names)) < len(names):
            raise ValueError(f"players need different names, not {names}")
        self._game = game
        self._names = names
        self._entries: list[Entry] = []
        self._every = None if every is None else whole("log_every", every, 1)

    def records(self) -> dict[str, list[dict[str, Any]]]:
        """The tables `strategy`, `avg_strategy` and `history_payoffs`, as lists of rows."""
        self._require_entries()
        games = [
            {
                "history": f"[{', '.join(self._game._history(entry.terminal))}]",
                "payoffs": self._game._payoffs[:, entry.terminal].tolist(),
            }
            for entry in self._entries
        ]
        return {
            "strategy": list(self._strategy_rows(average=False)),
            "avg_strategy": list(self._strategy_rows(average=True)),
            "history_payoffs": games,
        }

    def save(self, folder: str | Path) -> None:
        """Writes each table of `records` to `<name>.json` in `folder`."""
        for name, rows in self.records().items():
            write_atomically(Path(folder, f"{name}.json"), json.dumps(rows, indent=2).encode())

    def frames(self) -> "dict[str, pandas.DataFrame]":
        require("Log.frames", "pandas", error=ImportError)
        import pandas

        return {name: pandas.DataFrame(rows) for name, rows in self.records().items()}

    def plot(self, path: str | Path) -> None:
        """Draws the average strategies and their exploitability. The suffix gives the format."""
        from pymcts.regret.plot import draw  # which loads matplotlib

        self._require_entries()
        averages = {entry.iteration: entry.averages for entry in self._entries}
        save_figure(draw(self._game, self._names, averages), Path(path))

    def _reserve(self, iterations: int) -> None:
        """Refuses, before any work, a run whose log would not fit."""
        if self._every is not None:
            entry_size = sum(seat.size for seat in self._game.seats) + _ENTRY_OVERHEAD
            if (len(self._entries) + iterations // self._every) * entry_size > _MAX_NUMBERS:
                raise ValueError(f"the log would pass {_MAX_NUMBERS:,} numbers: raise log_every")

    def _wants(self, iteration: int) -> bool:
        return self._every is not None and iteration % self._every == 0

    def _add(self, entry: Entry) -> None:
        self._entries.append(entry)

    def _require_entries(self) -> None:
        if not self._entries:
            raise ValueError("the log is empty: train first, with log_every set")

    def _strategy_rows(self, *, average: bool) -> Iterator[dict[str, Any]]:
        for player, (name, seat) in enumerate(zip(self._names, self._game.seats, strict=True)):
            for entry in self._entries:
                rows = seat.split((entry.averages if average else entry.strategies)[player])
                for infostate, row in zip(seat.infostates, rows, strict=True):
                    labels = {"player": name, "iter": entry.iteration}
                    if not isinstance(self._game, NormalGame):
                        labels["infostate"] = infostate.name
                    if taken := labels.keys() & infostate.actions:
                        raise ValueError(f"an action has the name of the column {taken.pop()!r}")
                    yield dict(zip(infostate.actions, row.tolist(), strict=True)) | labels
