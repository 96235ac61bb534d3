"""Positions, searches and trees as plain data, for the page to draw."""

import heapq
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from itertools import count
from typing import Any, TypeAlias

from rich.text import Text

from pymcts.games import CHANCE, Game
from pymcts.games.answers import read_action_cells, read_cells, read_outcomes
from pymcts.games.game import has_text, is_duel, legal_action, stated_grid
from pymcts.games.grid import draw_grid
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game, is_builtin, spec_of
from pymcts.protocols.gtp.notation import result_text
from pymcts.search import MCTS, Node, SearchResult

View: TypeAlias = dict[str, Any]

_MOST_LINES = 30
_LINE_PLIES = 12
_TREE_NODES = 300
_TREE_WIDTH = 12


def game_view(game: Game) -> View:
    grid, spec = stated_grid(game), spec_of(game)
    return {
        "name": describe_game(game),
        "style": spec.name if spec and spec.kind == "builtin" else "plain",
        "seats": game.num_players,
        "duel": is_duel(game),
        "range": game.value_range and [float(end) for end in game.value_range],
        "grid": grid and asdict(grid),
        "has_text": has_text(game),
    }


def replayed(game: Game, actions: Iterable[int], start: str | None) -> list[Playthrough]:
    """Every position from the first. Raises ValueError at an illegal move."""
    if start is not None and not has_text(game):
        raise ValueError("this game has no positions as text")
    lines = [Playthrough.start(game, start)]
    for action in actions:
        lines.append(lines[-1].after(legal_action(game, lines[-1].state, action)))
    return lines


def position_view(lines: list[Playthrough], rng: random.Random) -> View:
    """Of the last position. Where chance moves, `roll` is a random outcome."""
    line = lines[-1]
    game, grid, played = line.game, stated_grid(line.game), line.actions
    is_counted = is_builtin(game, "go") or is_builtin(game, "othello")
    is_listed = line.mover == CHANCE and not line.is_sampled
    odds = dict(read_outcomes(list(game.chance_outcomes(line.state)))) if is_listed else {}
    cells = grid and read_cells(game.grid_cells(line.state), grid)
    rendered = Text.from_ansi(game.render(line.state)).plain
    if grid and cells:  # Whatever a game's own `render` shows beyond its grid, such as walls.
        rendered = rendered.removeprefix(draw_grid(grid, cells))
    return {
        "mover": line.mover,
        "returns": line.returns,
        "result": result_text(line) if line.mover is None and is_counted else None,
        "cells": cells,
        "text": rendered.strip("\n") or None if grid else rendered,
        "position": str(game.state_text(line.state)) if has_text(game) else None,
        "options": [move | {"odds": odds.get(move["action"])} for move in _open_moves(line)],
        "roll": line.random_action(rng) if line.mover == CHANCE else None,
        "history": list(map(_move, lines, played)),
    }


def seat_view(line: Playthrough, seat: int) -> View:
    """With hidden information: all that the person in that seat may be sent."""
    moves = _open_moves(line) if line.mover == seat else []
    return {
        "seat": seat,
        "information": Text.from_ansi(line.game.render_information(line.state, seat)).plain,
        "options": [{"action": move["action"], "name": move["name"]} for move in moves],
        "returns": line.returns if line.mover is None else None,
    }


def _open_moves(line: Playthrough) -> list[View]:
    """Moves that share a name get their numbers too, or their buttons would look the same."""
    moves = [_move(line, action) for action in line.options()]
    counts = Counter(move["name"] for move in moves)
    for move in moves:
        if counts[move["name"]] > 1:
            move["name"] += f" #{move['action']}"
    return moves


def _move(line: Playthrough, action: int) -> View:
    game, grid = line.game, stated_grid(line.game)
    source, target = None, None
    if grid and line.mover != CHANCE:
        source, target = read_action_cells(game.action_cells(line.state, action), grid)
    name = _name(line, action)
    return {"action": action, "name": name, "mover": line.mover, "from": source, "to": target}


def _name(line: Playthrough, action: int) -> str:
    name = "" if line.is_sampled else str(line.game.action_name(line.state, action))
    return name.strip() or str(action)


def search_view(line: Playthrough, mcts: MCTS, result: SearchResult, with_tree: bool) -> View:
    """Values are those of the seat to move. Only the last view of a search has an `action`."""
    return {
        "simulations": result.stats.simulations,
        "value": result.value,
        "proven": result.proven is not None,
        "lines": [
            {
                "action": found.actions[0],
                "visits": found.visits,
                "value": found.value,
                "prior": float(result.priors[found.actions[0]]),
                "names": _spelled(line, found.actions[:_LINE_PLIES]),
            }
            for found in mcts.lines(_MOST_LINES)
        ],
        "tree": _tree(line.game, mcts.root) if with_tree else None,
        "action": result.action if result.stats.stopped_by else None,
    }


def _spelled(line: Playthrough, actions: list[int]) -> list[str]:
    names = []
    for action in actions:
        names.append(_name(line, action))
        line = line.after(action)
    return names


def _tree(game: Game, root: Node) -> list[View]:
    """The root's moves, each with its replies. The most visited nodes are opened first."""
    top: list[View] = []
    order, size = count(), 0
    waiting = [(0, next(order), root, top)]
    while waiting and size < _TREE_NODES:
        _, _, node, replies = heapq.heappop(waiting)
        children = [(child.visits, action, child) for action, child in node.children.items()]
        state = node.state if children else None
        for visits, action, child in heapq.nlargest(_TREE_WIDTH, children):
            name = str(action) if state is None else str(game.action_name(state, action))
            below: list[View] = []
            replies.append(
                {
                    "action": action,
                    "name": name,
                    "visits": visits,
                    "value": child.q,
                    "replies": below,
                }
            )
            heapq.heappush(waiting, (-visits, next(order), child, below))
            size += 1
    return top
