"""Plays random games to find where a game breaks its contract."""

import math
import random
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from pymcts._support.arguments import checked_seed, real, whole
from pymcts.errors import GameError
from pymcts.games.answers import TOLERANCE
from pymcts.games.environment import require_searchable
from pymcts.games.game import (
    CHANCE,
    Game,
    State,
    has_text,
    hides_information,
    sides_of,
    stated_grid,
    symmetry_group,
)
from pymcts.games.grid import EMPTY, UNUSED, GridSpec
from pymcts.games.hidden import refuse_hidden
from pymcts.games.information import InformationCheck
from pymcts.games.native import core_game
from pymcts.games.probe import Probe, View

_MAX_KEYS = 200_000
_MAX_CANDIDATES = 64
_ROUNDING = 1e-6  # of float32, after a few operations


@dataclass(frozen=True)
class CheckReport:
    """How much was checked."""

    games: int
    """Played to the end."""
    plies: int
    longest_game: int


def check_game(
    game: Game,
    *,
    games: int = 100,
    max_plies: int = 10_000,
    seconds: float | None = None,
    seed: int = 0,
) -> CheckReport:
    """Plays `games` random games, or as many as fit in `seconds`, and checks every answer.

    Raises GameError, which starts with the faulty method and ends with the moves that lead to the
    fault. An exception from the game itself arrives unchanged, with those two in a note.
    """
    report = check_rules(game, games=games, max_plies=max_plies, seconds=seconds, seed=seed)
    refuse_hidden(game, seed)
    return report


def check_rules(
    game: Game, *, games: int, max_plies: int = 10_000, seconds: float | None, seed: int = 0
) -> CheckReport:
    """`check_game`, without looking for hidden information that the game does not declare."""
    games, max_plies = whole("games", games, 1), whole("max_plies", max_plies, 1)
    limit = math.inf if seconds is None else real("seconds", seconds, exclusive=True)
    rng = random.Random(checked_seed(seed))
    core_game(game)  # checks the attributes
    require_searchable(game)
    _check_group(game)
    grid = stated_grid(game)
    if grid and len(grid.pieces) != game.num_players:
        raise GameError(
            f"grid_spec has pieces for {len(grid.pieces)} seats, and num_players is "
            f"{game.num_players}"
        )

    deadline = time.monotonic() + limit
    keys, sums = _Keys(), _Sums()
    secrets = InformationCheck(seed) if hides_information(game) else None
    lengths: list[int] = []
    while len(lengths) < games:
        # Every symmetry in the first game, then one at a time.
        indices = range(len(game.symmetries))
        mirrored = rng.sample(indices, 1) if lengths and indices else list(indices)
        line = _CheckedGame(game, keys, sums, mirrored)
        while not line.view.is_terminal:
            if line.plies == max_plies:
                line.probe.fail("is_terminal", f"is still False after {max_plies:,} random moves")
            if secrets and line.view.player != CHANCE:
                secrets.visit(line.probe, line.state, line.view)
            line.play(line.random_move(rng))
            if time.monotonic() > deadline:
                sums.check()
                if secrets:
                    secrets.conclude()
                return CheckReport(len(lengths), sum(lengths) + line.plies, max(lengths, default=0))
        line.check_returns()
        lengths.append(line.plies)
    sums.check()
    if secrets:
        secrets.conclude()
    return CheckReport(games, sum(lengths), max(lengths))


def _check_group(game: Game) -> None:
    """Checks that no symmetry is missing."""
    known = {(s.observation.tobytes(), s.actions.tobytes()) for s in symmetry_group(game)}
    for i, first in enumerate(game.symmetries):
        for j, second in enumerate(game.symmetries):
            observation = first.observation[second.observation]
            if (observation.tobytes(), first.actions[second.actions].tobytes()) not in known:
                raise GameError(
                    f"symmetries lacks what symmetries[{i}] and then symmetries[{j}] give together"
                )


class _Keys:
    """Checks that states with equal keys look alike, and still do after one more move."""

    def __init__(self) -> None:
        # (key, next move or None) -> (hash of the view, the line that met it, its length then)
        self._seen: dict[tuple[Hashable, int | None], tuple[int, list[int], int]] = {}

    def record(self, probe: Probe, key: Hashable | None, move: int | None, view: View) -> None:
        if key is None:
            return
        if move is None and not view.is_terminal:
            view = replace(view, rewards=())  # they depend on the last move, and the key need not
        entry = (hash(view), probe.moves, len(probe.moves))
        remember = self._seen.setdefault if len(self._seen) < _MAX_KEYS else self._seen.get
        first, moves, length = remember((key, move), entry)
        if first != entry[0]:
            when = "" if move is None else " before the last move"
            probe.fail(
                "key", f"is {key!r:.80}{when}, as it is for a different state: {moves[:length]}"
            )


class _Sums:
    """Checks that a zero-sum game's rewards sum to 0, whatever their unit.

    A draw's rewards may be nothing but rounding error, which looks small only beside the rewards of
    other games. So the sums are judged after all games have been played.
    """

    def __init__(self) -> None:
        self._largest_reward = 0.0
        self._worst_sum = 0.0
        # (the rewards with that sum, the line that met them, its length then)
        self._worst: tuple[tuple[float, ...], Probe, int] | None = None

    def record(self, probe: Probe, rewards: tuple[float, ...]) -> None:
        size, total = max(map(abs, rewards)), abs(sum(rewards))
        self._largest_reward = max(self._largest_reward, size)
        if probe.game.zero_sum and total > max(TOLERANCE * size, self._worst_sum):
            self._worst_sum, self._worst = total, (rewards, probe, len(probe.moves))

    def check(self) -> None:
        if self._worst and self._worst_sum > _ROUNDING * self._largest_reward:
            rewards, probe, length = self._worst
            del probe.moves[length:]
            shown = ", ".join(f"{reward:.7g}" for reward in rewards)
            probe.fail(
                "rewards", f"gave [{shown}], whose sum is not 0; set zero_sum = False if meant"
            )


class _Board:
    """Checks that the stated cells of each move are the ones that change on the stated grid."""

    def __init__(self, probe: Probe, grid: GridSpec, initial: State) -> None:
        self._probe, self._grid = probe, grid
        self._cells = probe.cells(initial, grid)

    def follow(self, parent: State, mover: int | None, move: int, child: State) -> None:
        probe, before = self._probe, self._cells
        self._cells = after = probe.cells(child, self._grid)
        changed = [cell for cell, old in enumerate(before) if after[cell] != old]
        for cell in changed:
            if UNUSED in (before[cell], after[cell]):
                probe.fail("grid_cells", f"gave ' ' for cell {cell}, which the game uses")
        if mover == CHANCE:
            return
        source, target = probe.action_cells(parent, move, self._grid)
        if source is not None and (source not in changed or before[source] == EMPTY):
            probe.fail(
                "action_cells", f"says that the last move leaves cell {source}, but it does not"
            )
        filled = [cell for cell in changed if after[cell] != EMPTY]
        suicide = changed and not filled  # As in Go, the new piece may be captured at once.
        if target is not None and target not in filled and not suicide:
            probe.fail(
                "action_cells",
                f"says that the last move fills cell {target}, but grid_cells shows new pieces on "
                f"{filled or 'no cell'}",
            )


class _Mirror:
    """Checks one symmetry: the images of the moves must lead to the images of the states."""

    def __init__(self, original: Probe, index: int, initial: View) -> None:
        self._original = original
        self._name = f"symmetries[{index}]"
        self._symmetry = original.game.symmetries[index]
        self._image_of_action: list[int] = np.argsort(self._symmetry.actions).tolist()
        self._probe = Probe(original.game)
        # Symmetries do not say how chance outcomes map, so all that fit so far are followed.
        self._candidates: list[tuple[State, View]] = []
        self._keep_images_of(initial, [self._probe.call("initial_state")])

    def follow(self, move: int, view: View) -> None:
        """Plays the image of `move`, which led the original to `view`."""
        if any(mine.sample_outcome for _, mine in self._candidates):
            self._candidates = []  # Nothing says what the image of a sample is.
        steps = [(state, x) for state, mine in self._candidates for x in self._images(move, mine)]
        if steps:
            self._probe.moves.append(steps[0][1])
            self._keep_images_of(view, (self._probe.call("next_state", *step) for step in steps))

    def _images(self, move: int, mine: View) -> list[int]:
        if mine.player == CHANCE:
            return [outcome for outcome, chance in mine.chance_outcomes if chance > 0]
        return [self._image_of_action[move]]

    def _keep_images_of(self, view: View, states: Iterable[State]) -> None:
        observation = np.frombuffer(view.observe, np.float32)
        expected = replace(
            view,
            legal_actions=tuple(sorted(self._image_of_action[a] for a in view.legal_actions)),
            observe=observation[self._symmetry.observation].tobytes() if view.observe else b"",
        )
        self._candidates, differences = [], []
        for state in states:
            mine = self._probe.view(state)
            if method := _difference(expected, mine):
                differences.append(method)
            else:
                self._candidates.append((state, mine))
            if len(self._candidates) > _MAX_CANDIDATES:  # As in a deal: too many to follow.
                self._candidates = []
                return
        if not self._candidates:
            self._original.fail(
                self._name,
                f"does not commute with moves: after the images of the moves, {differences[0]} "
                "does not give the image of its answer",
            )


def _difference(expected: View, found: View) -> str | None:
    luck = {name: getattr(expected, name) for name in ("chance_outcomes", "sample_outcome")}
    return expected.difference(replace(found, **luck))


class _CheckedGame:
    """One random game, in which every state and every move is checked."""

    def __init__(self, game: Game, keys: _Keys, sums: _Sums, symmetries: list[int]) -> None:
        self.probe = Probe(game)
        self._keys = keys
        self._sums = sums
        self._sides = sides_of(game)
        self._rewards: list[tuple[float, ...]] = []
        initial = self.probe.call("initial_state")
        self._board = _Board(self.probe, game.grid_spec, initial) if game.grid_spec else None
        self._enter(initial)
        if method := self.view.difference(self.probe.view(self.probe.call("initial_state"))):
            self.probe.fail("initial_state", f"is random, as {method} shows; use CHANCE instead")
        if self.view.is_terminal:
            self.probe.fail("is_terminal", "is True before the first move")
        self._mirrors = [_Mirror(self.probe, index, self.view) for index in symmetries]

    @property
    def plies(self) -> int:
        return len(self.probe.moves)

    def random_move(self, rng: random.Random) -> int:
        return self.probe.random_move(self.state, rng)

    def play(self, move: int) -> None:
        probe, parent, view, key = self.probe, self.state, self.view, self._key
        fingerprint = self._fingerprint(parent)
        probe.moves.append(move)
        child = probe.call("next_state", parent, move)
        if child is None and parent is not None:
            probe.fail("next_state", "gave None, not a new state")
        if self._fingerprint(parent) != fingerprint or probe.view(parent) != view:
            probe.fail("next_state", "changed the state that it was given; copy it first")
        if self._board:
            self._board.follow(parent, view.player, move, child)
        probe.call("action_name", parent, move)  # After action_cells, which the default reads.
        self._enter(child)
        if method := self.view.difference(probe.view(probe.call("next_state", parent, move))):
            probe.fail(
                "next_state",
                f"gave two results for one move, as {method} shows; keep all that changes in the "
                "state, and leave randomness to CHANCE",
            )
        self._keys.record(probe, key, move, self.view)
        self._sums.record(probe, self.view.rewards)
        self._rewards.append(self.view.rewards)
        if len(set(zip(self._sides, self.view.rewards, strict=True))) > len(set(self._sides)):
            probe.fail("rewards", f"gave {list(self.view.rewards)}, which differ between partners")
        for mirror in self._mirrors:
            mirror.follow(move, self.view)

    def check_returns(self) -> None:
        game = self.probe.game
        low, high = game.value_range or (-math.inf, math.inf)
        # The search holds a final reward to the range exactly, as float32; a sum may round.
        least, most = np.array([low, high], np.float32).tolist()
        slack = 0.0
        if game.step_rewards:
            slack = TOLERANCE * (high - low) + _ROUNDING * max(abs(low), abs(high))
        returns = [0.0] * game.num_players
        for rewards in reversed(self._rewards if game.step_rewards else self._rewards[-1:]):
            returns = [r + game.discount * later for r, later in zip(rewards, returns, strict=True)]
            if min(returns) < least - slack or max(returns) > most + slack:
                self.probe.fail(
                    "rewards", f"add up to {returns}, outside the value_range {(low, high)}"
                )

    def _enter(self, state: State) -> None:
        probe = self.probe
        before = self._fingerprint(state)
        self.state, self.view, self._key = state, probe.view(state), probe.key(state)
        after = self._fingerprint(state)
        unsteady = "key" if after[0] != before[0] else None
        if after != before or (unsteady := self.view.difference(probe.view(state))):
            asked = [name for name, answer in vars(self.view).items() if answer not in ((), b"")]
            asked += ["key", "grid_cells", "render"] if self._board else ["key", "render"]
            if method := probe.find_mutator(asked):
                probe.fail(method, "changed the state that it was given")
            advice = " and seed; draw only with its rng" if unsteady == "sample_outcome" else ""
            probe.fail(unsteady or "render", f"gave two different answers for one state{advice}")
        self._keys.record(probe, self._key, None, self.view)
        if has_text(probe.game) and not self.view.is_terminal:
            self._check_text(state)

    def _check_text(self, state: State) -> None:
        """The text may leave out the game's past, so only what the mover can do is compared."""
        probe = self.probe
        if not isinstance(text := probe.call("state_text", state), str):
            probe.fail("state_text", f"gave {text!r:.80}, not a string")
        read = probe.call("parse_state", text)
        if (again := probe.call("state_text", read)) != text:
            probe.fail("parse_state", f"read {text!r:.200} as {again!r:.200}")
        view = probe.view(read)
        if (view.player, view.legal_actions) != (self.view.player, self.view.legal_actions):
            probe.fail("parse_state", f"read {text!r:.200} with another mover or other moves")

    def _fingerprint(self, state: State) -> tuple[int, str]:
        """Also reveals changes to the parts of a state that its view leaves out."""
        return hash(self.probe.key(state)), self.probe.call("render", state)
