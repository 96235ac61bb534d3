"""Recorded games as samples, which take the place of self-play for as long as they last."""

import hashlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pymcts import _core
from pymcts._support.text import first_line, printable
from pymcts.games import CHANCE, Game
from pymcts.games.game import value_size
from pymcts.records.files import recorded_games
from pymcts.records.record import Record
from pymcts.runs.metrics import Row
from pymcts.training.lanes.jobs import Advance
from pymcts.training.samples import PackedSamples, Targets, padded

log = logging.getLogger("pymcts")

_MOST_POSITIONS = 2**14  # in an iteration
_MOST_BYTES = 2**26  # of their observations, unpacked
_WARNINGS = 5


class Bookmark(NamedTuple):
    """How far a run has read in some files, as its checkpoints keep it."""

    files: str
    """A digest of their names and sizes."""
    games: int = 0
    skipped: int = 0


class RecordedGames:
    def __init__(self, files: Sequence[Path], game: Game, skipped_list: Path) -> None:
        """Each game that cannot be used gets a line in the file `skipped_list`."""
        named = [(path.name, path.stat().st_size) for path in files]
        self.bookmark = Bookmark(hashlib.sha256(ascii(named).encode()).hexdigest())
        self.are_left = True
        self._game, self._skipped_list = game, skipped_list
        self._readers = recorded_games(files, game)
        fitting = _MOST_BYTES // (4 * math.prod(game.observation_shape))
        self._positions = min(max(fitting, 1), _MOST_POSITIONS)

    def resume(self, earlier: Bookmark | None) -> None:
        """Passes over what an earlier start has read of the same files."""
        if earlier and earlier.files == self.bookmark.files:
            self.bookmark = earlier
            self._readers = islice(self._readers, earlier.games, None)

    def take(
        self, targets: Targets, trace: float, iteration: int, advance: Advance
    ) -> tuple[PackedSamples, Row] | None:
        """An iteration's samples and their metrics, or None if no game is left to use."""
        began, records, size = time.perf_counter(), [], 0
        skipped_before = self.bookmark.skipped
        while size < self._positions and (record := self._next()):
            records.append(record)
            size += len(record.moves)
            advance(len(record.moves) / self._positions)
        if not records:
            return None
        samples = samples_of(records, self._game, targets, trace, iteration)
        return samples, {
            "new_games": len(records),
            "new_samples": samples.size,
            "game_length": size / len(records),
            "skipped_records": self.bookmark.skipped - skipped_before,
            "records_seconds": time.perf_counter() - began,
        }

    def _next(self) -> Record | None:
        for place, read in self._readers:
            self.bookmark = self.bookmark._replace(games=self.bookmark.games + 1)
            try:
                record = read()
                if next(_plies_to_learn(record), None) is not None:
                    return record
                self._skip(place, "it has no moves" + " but mistakes" * bool(record.mistakes))
            except ValueError as error:
                self._skip(place, first_line(error))
        self.are_left = False
        self.report()
        return None

    def report(self) -> None:
        _, games, skipped = self.bookmark
        line = f"recorded games: {games - skipped:,} used"
        if skipped:
            line += f", {skipped:,} skipped, as {self._skipped_list} lists"
        if self.are_left:
            line += ". The run ended before they did: resume it with the same records to read on"
        log.log(logging.WARNING if skipped or self.are_left else logging.INFO, "%s", line)

    def _skip(self, place: str, reason: str) -> None:
        self.bookmark = self.bookmark._replace(skipped=self.bookmark.skipped + 1)
        line = printable(f"{place}: {reason:.200}")
        if self.bookmark.skipped <= _WARNINGS:
            log.warning("skipping %s", line)
        with self._skipped_list.open("a", encoding="utf-8") as file:
            print(line, file=file)


def _plies_to_learn(record: Record) -> Iterator[int]:
    for ply, (line, _) in enumerate(record.moves):
        if line.mover != CHANCE and ply not in record.mistakes:
            yield ply


def samples_of(
    records: Sequence[Record], game: Game, targets: Targets, trace: float, iteration: int
) -> PackedSamples:
    """The policy of each position is the move that was played.

    A record's evaluations stand for the search's values, and `trace` is `play.value_trace`.
    """
    observations, legal, played, values, moves_left, gaps = [], [], [], [], [], []
    width = value_size(game)
    for record in records:
        plies = list(_plies_to_learn(record))
        outcomes = _returns_ahead(record._replace(evaluations={}), game.discount, trace)
        judged = _returns_ahead(record, game.discount, trace) if record.evaluations else outcomes
        for ply in plies:
            line, action = record.moves[ply]
            # Other rules of Go allow some repetitions that ours forbid.
            legal.append(sorted({*line.game.legal_actions(line.state), action}))
            observations.append(np.array(line.game.observe(line.state), np.float32).ravel())
            played.append(action)
            both, seat = (outcomes[ply], judged[ply]), line.mover
            values.append([(each[seat:] + each[:seat])[:width] for each in both])
        moves_left += [len(record.moves) - ply for ply in plies]
        gaps += np.diff(plies, append=plies[-1:]).tolist()
    counts, listed = torch.tensor(list(map(len, legal))), torch.from_numpy(np.concatenate(legal))
    is_played = listed == torch.tensor(played).repeat_interleave(counts)
    moves, shares = padded(counts, listed, is_played.float())
    flat, table = np.stack(observations), np.array(values, np.float32)
    arrays = {
        "observations": _core.pack_rows(flat, np.ones(flat.shape[1], np.uint8)),
        "moves": moves.numpy(),
        "shares": shares.numpy(),
        "outcomes": table[:, 0].copy(),
        "search_values": table[:, 1].copy(),
        "moves_left": np.array(moves_left, np.float32)[:, None],
        "gaps": np.array(gaps, np.int32)[:, None],
    }
    has_gaps = any(record.mistakes for record in records)
    return replace(targets, has_fast_moves=has_gaps).samples(arrays, game, iteration)


def _returns_ahead(record: Record, discount: float, trace: float) -> list[list[float]]:
    """From each position: every seat's discounted return, blended with the record's evaluations."""
    later, ahead, backwards = record.returns, [0.0] * len(record.returns), []
    for ply, (line, _) in reversed(list(enumerate(record.moves))):
        seats = zip(later, line.returns, ahead, strict=True)
        ahead = [after - before + discount * rest for after, before, rest in seats]
        if (evaluation := record.evaluations.get(ply)) is not None:
            # What follows a mistake says little about the position before it.
            first = evaluation + (ply not in record.mistakes) * trace * (ahead[0] - evaluation)
            ahead = [first, -first]
        later = line.returns
        backwards.append(ahead)
    return backwards[::-1]
