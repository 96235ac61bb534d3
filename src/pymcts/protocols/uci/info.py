"""The `info` lines of a search."""

import math
from collections.abc import Iterator, Sequence

from pymcts.games.chess import uci_names
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS, SearchResult

_PLIES_SHOWN = 16


def spelled(line: Playthrough, actions: Sequence[int], chess960: bool) -> list[str]:
    names = []
    for action in actions:
        names.append(uci_names(line, chess960)[action])
        line = line.after(action)
    return names


def info_lines(
    line: Playthrough, mcts: MCTS, result: SearchResult, count: int, chess960: bool, wdl: bool
) -> Iterator[str]:
    """One for each of the `count` best moves. The depth is the length of the best one's line."""
    stats, found = result.stats, mcts.lines(count)
    nodes, speed = stats.simulations, round(stats.simulations / max(stats.seconds, 1e-3))
    for number, each in enumerate(found, 1):
        value, actions = each.value, each.actions
        if (proven := mcts.root.children[actions[0]].proven) is None:
            value *= each.visits / (each.visits + 1)  # One lucky rollout is no sure win.
        # One of Leela Chess Zero's scales, on which a sure win is about 128 pawns.
        score = f"cp {round(90 * math.tan(1.5637541897 * value))}"
        if proven is not None and value:
            score = f"mate {int(math.copysign((len(actions) + 1) // 2, value))}"
        if wdl:  # A value does not tell draws from even chances, so as much as can be is a draw.
            wins, losses = round(1000 * max(value, 0)), round(1000 * max(-value, 0))
            score += f" wdl {wins} {1000 - wins - losses} {losses}"
        yield (
            f"info depth {len(found[0].actions)} multipv {number} score {score} nodes {nodes} "
            f"nps {speed} time {round(1000 * stats.seconds)} "
            f"pv {' '.join(spelled(line, actions[:_PLIES_SHOWN], chess960))}"
        )
