"""Checks `information` and `resample`, on which a search with hidden information rests."""

import random
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from pymcts._support.dice import new_generator
from pymcts.errors import GameError
from pymcts.games.game import State
from pymcts.games.playthrough import random_move
from pymcts.games.probe import Probe, View, snapshot

_MOST_REMEMBERED = 100_000
_ENOUGH_DRAWS = 20  # Fewer might all be alike by chance.
_VISITS_PER_PLAYOUT, _PLIES_PLAYED_ON = 7, 200

_Known = tuple[Hashable, ...]
"""Each seat's information."""


class InformationCheck:
    """Is shown the states of random games in which a seat moves, and then asked to `conclude`."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._first: dict[Hashable, tuple[View, _Known]] = {}  # by a mover and its information
        self._secrets: set[tuple[int, int]] = set()  # a seat, and one that knows more in some game
        self._redrawn: set[tuple[int, int]] = set()  # likewise, in some draw
        self._visits, self._has_varied = Counter[int](), False

    def visit(self, probe: Probe, state: State, view: View) -> None:
        assert view.player is not None
        mover, known, view = view.player, _known(probe, state), replace(view, rewards=())
        self._visits[mover] += 1
        remember = (
            self._first.setdefault if len(self._first) < _MOST_REMEMBERED else self._first.get
        )
        first_view, first_known = remember((mover, known[mover]), (view, known))
        if method := view.difference(first_view):
            probe.fail("information", f"is the same in another state, where {method} differs")
        self._secrets |= _differences(mover, known, first_known)

        seed, other_seed = self._rng.getrandbits(63), self._rng.getrandbits(63)
        world, again, other = (
            probe.call("resample", state, mover, new_generator(each))
            for each in (seed, seed, other_seed)
        )
        if world is None:
            probe.fail("resample", "gave None, not a new state")
        if _known(probe, state) != known:
            probe.fail("resample", "changed the state that it was given; copy it first")
        if not self._has_varied:
            looks = [(snapshot(each), _known(probe, each)) for each in (world, other)]
            self._has_varied = looks[0] != looks[1]
        drawn = _known(probe, world)
        if drawn[mover] != known[mover]:
            probe.fail(
                "resample",
                f"changed the information of seat {mover} from {known[mover]!r:.200} to "
                f"{drawn[mover]!r:.200}",
            )
        if method := view.difference(replace(probe.view(world), rewards=())):
            probe.fail(
                method, f"gives another answer after resample, so it shows seat {mover} a secret"
            )
        if _known(probe, again) != drawn:
            probe.fail("resample", "gave two states for one seed; draw only with its rng")
        self._redrawn |= _differences(mover, known, drawn)
        if self._visits[mover] % _VISITS_PER_PLAYOUT == 1:
            self._play_on(probe, world)

    def _play_on(self, probe: Probe, world: State) -> None:
        try:
            for _ in range(_PLIES_PLAYED_ON):
                if probe.game.is_terminal(world):
                    return
                world = probe.game.next_state(world, random_move(probe.game, world, self._rng))
        except GameError as error:
            probe.fail("resample", f"gave a state from which play cannot go on: {error}")

    def conclude(self) -> None:
        if self._visits.total() >= _ENOUGH_DRAWS and not self._has_varied:
            raise GameError("resample never varies, so a search would see the true state")
        for mover, other in sorted(self._secrets - self._redrawn):
            if self._visits[mover] >= 2 * _ENOUGH_DRAWS:
                raise GameError(
                    f"resample never changes what seat {other} knows, though seat {mover} cannot "
                    "see all of that"
                )


def _known(probe: Probe, state: State) -> _Known:
    known = tuple(probe.call("information", state, seat) for seat in range(probe.game.num_players))
    try:
        hash(known)
    except TypeError:
        probe.fail("information", f"gave {known[0]!r:.80}, which cannot be hashed; use tuples")
    return known


def _differences(mover: int, first: _Known, second: _Known) -> set[tuple[int, int]]:
    return {(mover, seat) for seat, (a, b) in enumerate(zip(first, second, strict=True)) if a != b}
