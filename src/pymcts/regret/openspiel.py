"""OpenSpiel's small games, with hidden information or simultaneous moves."""

from collections.abc import Sequence
from typing import Any

from pymcts.errors import GameError
from pymcts.games import load_openspiel
from pymcts.regret.extensive import Chance, Decision, ExtensiveGame, Node, Terminal


def openspiel_game(name: str) -> ExtensiveGame:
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
    open_play = (kind.information.name, kind.dynamics.name) == ("PERFECT_INFORMATION", "SEQUENTIAL")
    if kind.dynamics.name == "MEAN_FIELD":
        raise GameError(f"openspiel:{name} is a mean-field game, which has no players to train")
    if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        raise GameError(f"openspiel:{name} does not list its chance outcomes, as CFR needs")
    if not (open_play or kind.provides_information_state_string):
        raise GameError(f"openspiel:{name} does not name its information states, as CFR needs")
