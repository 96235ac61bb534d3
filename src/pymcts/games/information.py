"""Checks `information` and `resample`, on which a search with hidden information rests."""

import random
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product

from pymcts._support.dice import new_generator
from pymcts.errors import GameError
from pymcts.games.game import State
from pymcts.games.playthrough import random_move
from pymcts.games.probe import Probe, View, snapshot

_MOST_REMEMBERED = 20_000
_ENOUGH_VISITS = 20  # In fewer, the draws might all be alike by chance.
_VISITS_PER_PLAYOUT, _PLIES_PLAYED_ON = 7, 200
_FIRST_COMPARISONS, _DRAWS = 100, 8  # of states that look alike, and from each
_VISITS_PER_COMPARISON = 4  # after those
# With this many matches expected, so small a share of them is unlikely to be chance.
_ENOUGH_MATCHES, _LEAST_SHARE = 200, 0.6

_Known = tuple[Hashable, ...]
"""Each seat's information."""


class InformationCheck:
    """Is shown the states of random games in which a seat moves, and then asked to `conclude`."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._first: dict[Hashable, tuple[State, View]] = {}  # by a mover and its information
        self._visits = self._comparisons = 0
        self._has_varied = False
        self._matches_within = self._matches_across = 0

    def visit(self, probe: Probe, state: State, view: View) -> None:
        assert view.player is not None
        mover, known, view = view.player, _known(probe, state), replace(view, rewards=())
        self._visits += 1
        has_room = len(self._first) < _MOST_REMEMBERED
        remember = self._first.setdefault if has_room else self._first.get
        twin, twins_view = remember((mover, known[mover]), (state, view))
        if method := view.difference(twins_view):
            probe.fail("information", f"is the same in another state, where {method} differs")

        seed = self._rng.getrandbits(63)
        world, again = (_draw(probe, state, mover, seed) for _ in range(2))
        if _known(probe, state) != known:
            probe.fail("resample", "changed the state that it was given; copy it first")
        _check_looks_alike(probe, state, view, world)
        if _known(probe, again) != _known(probe, world):
            probe.fail("resample", "gave two states for one seed; draw only with its rng")
        if not self._has_varied:
            pair = _draw(probe, state, mover, seed), _draw(probe, state, mover, seed + 1)
            self._has_varied = len({(snapshot(each), _known(probe, each)) for each in pair}) > 1
        if self._visits % _VISITS_PER_PLAYOUT == 1:
            self._play_on(probe, world)
        due = _FIRST_COMPARISONS + self._visits // _VISITS_PER_COMPARISON
        if self._comparisons < due and _known(probe, twin) != known:
            self._compare_draws(probe, mover, state, twin)

    def conclude(self) -> None:
        if self._visits >= _ENOUGH_VISITS and not self._has_varied:
            raise GameError("resample never varies, so a search would see the true state")
        expected = self._matches_within * _DRAWS / (_DRAWS - 1)
        if expected >= _ENOUGH_MATCHES and self._matches_across < _LEAST_SHARE * expected:
            raise GameError(
                "resample keeps some of the true state: two states with the same information give "
                "different draws. Deal all that the seat has not seen again"
            )

    def _compare_draws(self, probe: Probe, mover: int, *states: State) -> None:
        """Draws from two states that look alike must match as often as draws from one of them."""
        seeds = iter(partial(self._rng.getrandbits, 63), None)
        ours, theirs = (
            [_known(probe, _draw(probe, state, mover, seed)) for seed in islice(seeds, _DRAWS)]
            for state in states
        )
        pairs = *combinations(ours, 2), *combinations(theirs, 2)
        self._matches_within += sum(a == b for a, b in pairs)
        self._matches_across += sum(a == b for a, b in product(ours, theirs))
        self._comparisons += 1

    def _play_on(self, probe: Probe, world: State) -> None:
        try:
            for _ in range(_PLIES_PLAYED_ON):
                if probe.game.is_terminal(world):
                    return
                world = probe.game.next_state(world, random_move(probe.game, world, self._rng))
        except GameError as error:
            probe.fail("resample", f"gave a state from which play cannot go on: {error}")


def _draw(probe: Probe, state: State, seat: int, seed: int) -> State:
    if (world := probe.call("resample", state, seat, new_generator(seed))) is None:
        probe.fail("resample", "gave None, not a new state")
    return world


def _known(probe: Probe, state: State) -> _Known:
    known = tuple(probe.call("information", state, seat) for seat in range(probe.game.num_players))
    try:
        hash(known)
    except TypeError:
        probe.fail("information", f"gave {known[0]!r:.80}, which cannot be hashed; use tuples")
    return known


def _check_looks_alike(probe: Probe, state: State, view: View, world: State) -> None:
    """To the mover, whether that is a net or a person."""
    before, after = (probe.call("information", each, view.player) for each in (state, world))
    if before != after:
        probe.fail(
            "resample",
            f"changed the information of seat {view.player} from {before!r:.200} to {after!r:.200}",
        )
    secret = f"gives another answer after resample, so it shows seat {view.player} a secret"
    if method := view.difference(replace(probe.view(world), rewards=())):
        probe.fail(method, secret)
    shown = [("render_information", view.player), *product(["action_name"], view.legal_actions)]
    for method, argument in shown:
        if probe.call(method, state, argument) != probe.call(method, world, argument):
            probe.fail(method, secret)
