"""The symmetries that a game's `getSymmetries` lists, checked and completed to a group."""

import logging
import math
import random
from typing import Any

import numpy as np

from pymcts.games import Game, Symmetry
from pymcts.games.game import State

log = logging.getLogger(__name__)

_TRIAL_MOVES = 120
_LARGEST_GROUP = 384  # the symmetries of a four-dimensional cube


def find_symmetries(
    game: Any, adapted: Game, starts: list[State], shape: tuple[int, ...]
) -> list[Symmetry]:
    """The symmetries that `game` lists, and their combinations. `shape` is that of its boards.

    pymcts needs each to keep the initial board, and to commute with moves. The original only
    makes more examples with them, so it never notices one that does not.
    """
    name = f"{type(game).__name__}.getSymmetries"
    cells = np.arange(math.prod(shape)).reshape(shape)
    try:
        images = game.getSymmetries(cells, list(range(adapted.num_actions)))
        listed = {_symmetry_key(each): each for each in (Symmetry(*image) for image in images)}
        if any(each.observation.size != cells.size for each in listed.values()):
            raise ValueError("it changes the size of the board")
        if any(each.actions.size != adapted.num_actions for each in listed.values()):
            raise ValueError("it changes the length of the policy")
    except Exception as error:  # A board of cell numbers can fail in any way.
        log.warning("%s is not used, as it does more than move cells about: %s", name, error)
        return []
    boards = np.array([np.ravel(adapted.observe(start)) for start in starts])
    fitting = [
        each for each in listed.values() if np.array_equal(boards[:, each.observation], boards)
    ]
    sound = _commuting(adapted, starts[0], fitting)
    if len(sound) < len(fitting):
        log.warning(
            "%d of the images from %s are not used: after the images of some moves, the game "
            "does not reach the image of the position. Turn the policy as the board is turned, "
            "with any directions that its actions hold.",
            len(fitting) - len(sound),
            name,
        )
    group = _generated(sound)
    if len(group) > _LARGEST_GROUP:
        log.warning("%s is not used, as it makes over %d symmetries.", name, _LARGEST_GROUP)
        return []
    return group


def _commuting(game: Game, start: State, symmetries: list[Symmetry]) -> list[Symmetry]:
    """The symmetries that map each position of some random games to that of the image game."""
    if all(np.all(np.diff(order) > 0) for s in symmetries for order in (s.observation, s.actions)):
        return symmetries  # The identity needs no trial.
    rng = random.Random(0)
    state, images = start, dict.fromkeys(symmetries, start)
    for _ in range(_TRIAL_MOVES):
        summary = _summary(game, state)
        images = {
            symmetry: image
            for symmetry, image in images.items()
            if _is_image(_summary(game, image), summary, symmetry)
        }
        if not (actions := game.legal_actions(state)):
            state, images = start, dict.fromkeys(images, start)
            continue
        action = rng.choice(actions)
        state = game.next_state(state, action)
        images = {
            symmetry: game.next_state(image, symmetry.actions.tolist().index(action))
            for symmetry, image in images.items()
        }
    return list(images)


def _summary(game: Game, state: State) -> tuple[Any, ...]:
    """The cells and the legal mask, which a symmetry permutes, and then what it must keep."""
    legal = np.zeros(game.num_actions, bool)
    legal[game.legal_actions(state)] = True
    return np.ravel(game.observe(state)), legal, (game.player(state), game.rewards(state))


def _is_image(image: tuple[Any, ...], summary: tuple[Any, ...], symmetry: Symmetry) -> bool:
    cells, legal, rest = summary
    expected = cells[symmetry.observation], legal[symmetry.actions]
    return all(map(np.array_equal, image[:2], expected)) and image[2] == rest


def _generated(symmetries: list[Symmetry]) -> list[Symmetry]:
    """The group that they generate; or a part of it, if it is too large."""
    group, known = list(symmetries), set(map(_symmetry_key, symmetries))
    for first in group:
        for second in symmetries:
            both = Symmetry(first.observation[second.observation], first.actions[second.actions])
            if _symmetry_key(both) not in known and len(group) <= _LARGEST_GROUP:
                known.add(_symmetry_key(both))
                group.append(both)
    return group


def _symmetry_key(symmetry: Symmetry) -> tuple[bytes, bytes]:
    return symmetry.observation.tobytes(), symmetry.actions.tobytes()
