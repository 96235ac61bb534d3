"""Moves as people read and type them."""

import re
from collections import Counter
from collections.abc import Iterable

from pymcts._support.text import printable
from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.games.chess import is_chess, other_chess_names
from pymcts.games.game import legal_action
from pymcts.games.playthrough import Playthrough

_SEPARATORS = " \t\r\n,"
_LONGEST_WORD = 80
_LISTED = 40


def move_names(line: Playthrough) -> dict[int, str]:
    """The name of each legal action. One without a unique name goes by number, as `#12`."""
    names = {
        action: printable(line.game.action_name(line.state, action)).strip(_SEPARATORS)
        for action in line.options()
    }
    counts = Counter(names.values())
    return {a: name if name and counts[name] == 1 else f"#{a}" for a, name in names.items()}


def move_name(line: Playthrough, action: int) -> str | None:
    """None if it is not legal. A sampled outcome goes by its number."""
    return str(action) if line.is_sampled else move_names(line).get(action)


def spell(line: Playthrough, actions: Iterable[int]) -> list[str]:
    """The names of a series of actions from `line`."""
    names = []
    for action in actions:
        names.append(str(move_name(line, action)))
        line = line.after(action)
    return names


def list_moves(line: Playthrough) -> str:
    if line.is_sampled:
        return "a whole number, such as 0"
    names = list(move_names(line).values())
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return (" | " if " " in "".join(names) else " ").join(names[:_LISTED]) + more


def play_moves(line: Playthrough, text: str) -> Playthrough:
    """`line` after the moves in `text`, which spaces or commas divide."""
    position = 0
    while position < len(text):
        if text[position] in _SEPARATORS:
            position += 1
        else:
            action, position = read_move(line, text, position)
            line = line.after(action)
    return line


def read_move(line: Playthrough, text: str, start: int = 0) -> tuple[int, int]:
    """The action whose name begins at `start`, and where that name ends.

    Names may hold spaces and commas, so the text is matched against them rather than split.
    """
    # Only the word's beginning, since a whole game may be one word.
    word = re.split(f"[{_SEPARATORS}]", text[start : start + _LONGEST_WORD])[0]
    if line.mover is None:
        raise ValueError(f"the game is over after {line.plies} moves, before {word!r}")
    if line.is_sampled and word.isdecimal():
        return legal_action(line.game, line.state, int(word)), start + len(word)
    names = move_names(line)
    spellings = {f"#{action}": action for action in names}
    if not any(name.isdigit() for name in names.values()):
        spellings |= {str(action): action for action in names}
    if isinstance(line.game, OpenSpielGame):
        spellings |= line.game.other_names(line.state)
    if is_chess(line.game):
        spellings |= other_chess_names(line, names)
    spellings |= {name: action for action, name in names.items()}
    for fold in (str, str.lower):
        for spelling in sorted(spellings, key=len, reverse=True):
            end = start + len(spelling)
            if fold(text[start:end]) == fold(spelling) and text[end : end + 1] in _SEPARATORS:
                return spellings[spelling], end
    # With fewer than ten actions, digits need no spaces: Connect Four games are written 4453.
    if line.game.num_actions < 10 and word.isdigit() and word[0] in names.values():
        return spellings[word[0]], start + 1
    raise ValueError(f"{word!r} is not legal as move {line.plies + 1}: {list_moves(line)}")
