"""Games by name: the built-in ones, OpenSpiel's, and payoff files."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pymcts._support.text import read_json
from pymcts.errors import FileError, GameError
from pymcts.games.adapters.openspiel import load_openspiel
from pymcts.regret.extensive import Chance, Decision, ExtensiveGame, Node, Terminal
from pymcts.regret.game import Game, NormalGame

_MAX_FILE_MB = 100


def make_game(name: str) -> Game:
    """A built-in game, `openspiel:leduc_poker`, or a JSON file with a payoff array."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}")
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if name.startswith("openspiel:"):
        return _openspiel_game(name.removeprefix("openspiel:"))
    if name.lower().endswith(".json"):
        return _read_payoffs(Path(name))
    raise ValueError(
        f"unknown game {name!r}: choose {', '.join(BUILT_IN)}, openspiel:NAME or FILE.json"
    )


def _read_payoffs(path: Path) -> Game:
    content = read_json(path, _MAX_FILE_MB)
    try:
        if not isinstance(content, dict):
            return NormalGame(content)
        if "payoffs" not in content or content.keys() - {"payoffs", "actions"}:
            raise ValueError(f"expected the keys payoffs and actions, not {', '.join(content)}")
        return NormalGame(**content)
    except (ValueError, TypeError, RecursionError) as error:
        raise FileError(f"{path}: {error}") from None


def _openspiel_game(name: str) -> ExtensiveGame:
    game = load_openspiel(name, _refuse_unsolvable)
    if game.get_type().dynamics.name == "SIMULTANEOUS":
        import pyspiel

        game = pyspiel.convert_to_turn_based(game)
    hidden = game.get_type().information.name != "PERFECT_INFORMATION"

    def rules(state: Any) -> Node:
        if state.is_terminal():
            return Terminal(state.returns())
        if state.is_chance_node():
            outcomes, probabilities = zip(*state.chance_outcomes(), strict=True)
            return Chance(_moves(state, outcomes), probabilities)
        infostate = state.information_state_string() if hidden else state.history_str()
        return Decision(state.current_player(), infostate, _moves(state, state.legal_actions()))

    return ExtensiveGame(rules, game.new_initial_state(), num_players=game.num_players())


def _moves(state: Any, actions: Sequence[int]) -> dict[str, Any]:
    names = [state.action_to_string(action) for action in actions]
    if len(set(names)) < len(names):
        names = [f"{name} #{action}" for name, action in zip(names, actions, strict=True)]
    return dict(zip(names, map(state.child, actions), strict=True))


def _refuse_unsolvable(name: str, kind: Any) -> None:
    sees_all = (kind.information.name, kind.dynamics.name) == ("PERFECT_INFORMATION", "SEQUENTIAL")
    if kind.dynamics.name == "MEAN_FIELD":
        raise GameError(f"openspiel:{name} is a mean-field game, which has no players to train")
    if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        raise GameError(f"openspiel:{name} does not list its chance outcomes, as CFR needs")
    if not (sees_all or kind.provides_information_state_string):
        raise GameError(f"openspiel:{name} does not name its information states, as CFR needs")


def _rock_paper_scissors(stake: int) -> Game:
    """`stake` is what a round with scissors is worth."""
    payoffs = [[0, -1, stake], [1, 0, -stake], [-stake, stake, 0]]
    return NormalGame(payoffs, [("ROCK", "PAPER", "SCISSOR")] * 2)


def _prisoners_dilemma() -> Game:
    return NormalGame([[(-2, -2), (0, -3)], [(-3, 0), (-1, -1)]], [("SNITCH", "SILENCE")] * 2)


def _bar_crowding() -> Game:
    at_the_bar = {1: 0, 2: 2, 3: -1}  # By the number of guests.
    payoffs = np.empty((2, 2, 2, 3))
    for at_home in itertools.product((0, 1), repeat=3):
        payoffs[at_home] = [1 if home else at_the_bar[at_home.count(0)] for home in at_home]
    return NormalGame(payoffs, [("GO_TO_BAR", "STAY_HOME")] * 3)


def _kuhn_rules(history: tuple[str, ...]) -> Node:
    """A history is the deal, such as "QJ", and then the moves."""
    if not history:
        return Chance({a + b: (a + b,) for a, b in itertools.permutations("JQK", 2)})
    cards, moves = history[0], history[1:]
    player = len(moves) % 2
    if moves[-2:] == ("BET", "PASS"):
        return Terminal((1, -1) if player == 0 else (-1, 1))
    if moves[-2:] in (("PASS", "PASS"), ("BET", "BET")):
        stake = 2 if moves[-1] == "BET" else 1
        first_wins = "JQK".index(cards[0]) > "JQK".index(cards[1])
        return Terminal((stake, -stake) if first_wins else (-stake, stake))
    infostate = f"{cards[player]}-{'-'.join(moves)}"
    return Decision(player, infostate, {move: (*history, move) for move in ("PASS", "BET")})


BUILT_IN: dict[str, Callable[[], Game]] = {
    "rps": lambda: _rock_paper_scissors(stake=1),
    "asymmetric-rps": lambda: _rock_paper_scissors(stake=2),
    "prisoners-dilemma": _prisoners_dilemma,
    "bar-crowding": _bar_crowding,
    "kuhn": lambda: ExtensiveGame(_kuhn_rules, ()),
}
