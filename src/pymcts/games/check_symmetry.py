"""Checks that a game's symmetries commute with its moves."""

from dataclasses import replace

import numpy as np

from pymcts.errors import GameError
from pymcts.games.game import CHANCE, Game, State, symmetry_group
from pymcts.games.probe import Probe, View

_MAX_CANDIDATES = 64


def check_group(game: Game) -> None:
    """Checks that no symmetry is missing."""
    known = {(s.observation.tobytes(), s.actions.tobytes()) for s in symmetry_group(game)}
    for i, first in enumerate(game.symmetries):
        for j, second in enumerate(game.symmetries):
            observation = first.observation[second.observation]
            if (observation.tobytes(), first.actions[second.actions].tobytes()) not in known:
                raise GameError(
                    f"symmetries lacks what symmetries[{i}] and then symmetries[{j}] give together"
                )


class Mirror:
    """Plays the image of a line of play, and checks that it meets the images of the states."""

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
        if not 0 < len(self._candidates) <= _MAX_CANDIDATES:
            return
        children = []
        for state, mine in self._candidates:
            moves = (
                [outcome for outcome, chance in mine.chance_outcomes if chance > 0]
                if mine.player == CHANCE
                else [self._image_of_action[move]]
            )
            children += [self._probe.call("next_state", state, image) for image in moves]
        self._probe.moves.append(moves[0])
        self._keep_images_of(view, children)

    def _keep_images_of(self, view: View, states: list[State]) -> None:
        observation = np.frombuffer(view.observe, np.float32)
        expected = replace(
            view,
            legal_actions=tuple(sorted(self._image_of_action[a] for a in view.legal_actions)),
            observe=observation[self._symmetry.observation].tobytes() if view.observe else b"",
        )
        seen = [(state, self._probe.view(state)) for state in states]
        differences = [_difference(expected, mine) for _, mine in seen]
        self._candidates = [pair for pair, name in zip(seen, differences, strict=True) if not name]
        if not self._candidates:
            self._original.fail(
                self._name,
                f"does not commute with moves: after the images of the moves, {differences[0]} "
                "does not give the image of its answer",
            )


def _difference(expected: View, found: View) -> str | None:
    return expected.difference(replace(found, chance_outcomes=expected.chance_outcomes))
