"""Moves as people read and type them."""

import re
from collections import Counter
from collections.abc import Iterable

from pymcts.arena.playthrough import Playthrough
from pymcts.cli.terminal import printable

_SEPARATORS = " \t\r\n,"
_LISTED = 40


def move_names(line: Playthrough) -> dict[int, str]:
    """The name of each open action. One that has no name of its own goes by number, as `#12`."""
    names = {
        action: printable(line.game.action_name(line.state, action)).strip(_SEPARATORS)
        for action in line.options()
    }
    counts = Counter(names.values())
    return {a: name if name and counts[name] == 1 else f"#{a}" for a, name in names.items()}


def spell(line: Playthrough, actions: Iterable[int]) -> list[str]:
    """The names of a series of actions from `line`."""
    names = []
    for action in actions:
        names.append(move_names(line)[action])
        line = line.after(action)
    return names


def list_moves(line: Playthrough) -> str:
    names = list(move_names(line).values())
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return (" | " if " " in "".join(names) else " ").join(names[:_LISTED]) + more


def play_moves(line: Playthrough, text: str) -> Playthrough:
    """`line` after the moves in `text`, which spaces or commas divide."""
    while text := text.lstrip(_SEPARATORS):
        action, text = read_move(line, text)
        line = line.after(action)
    return line


def read_move(line: Playthrough, text: str) -> tuple[int, str]:
    """The action that `text` starts with, and the rest of `text`.

    Names may hold spaces and commas, so the text is matched against them rather than split.
    """
    word = re.split(f"[{_SEPARATORS}]", text)[0]
    if line.mover is None:
        raise ValueError(f"the game is over after {len(line.actions)} moves, before {word!r}")
    names = move_names(line)
    spellings = {f"#{action}": action for action in names}
    if not any(name.isdigit() for name in names.values()):
        spellings |= {str(action): action for action in names}
    spellings |= {name: action for action, name in names.items()}
    for fold in (str, str.lower):
        for spelling in sorted(spellings, key=len, reverse=True):
            head, rest = text[: len(spelling)], text[len(spelling) :]
            if fold(head) == fold(spelling) and rest[:1] in _SEPARATORS:
                return spellings[spelling], rest
    # With fewer than ten actions, digits need no spaces: Connect Four games are written 4453.
    if line.game.num_actions < 10 and word.isdigit() and word[0] in names.values():
        return spellings[word[0]], text[1:]
    raise ValueError(f"{word!r} is not legal as move {len(line.actions) + 1}: {list_moves(line)}")
