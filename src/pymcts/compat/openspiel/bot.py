"""The stand-in for the class `MCTSBot`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.algorithms.mcts import SearchNode

from pymcts import _core
from pymcts._core import Exclusive
from pymcts._support.arguments import real, whole
from pymcts.compat.openspiel.evaluation import Evaluation
from pymcts.compat.openspiel.nodes import Node
from pymcts.compat.openspiel.rules import ObservedRules, Position, Rules
from pymcts.compat.trees import Batching, open_session, refuse_override, search_trees
from pymcts.errors import GameError
from pymcts.games.adapters.openspiel import refuse_unsearchable
from pymcts.search import Dirichlet
from pymcts.search.evaluators import as_evaluator
from pymcts.search.session import Session
from pymcts.search.settings import fill


class MCTSBot(pyspiel.Bot):  # type: ignore[misc]
    """OpenSpiel's Python bot, on pymcts's engine.

    `evaluator` is one of OpenSpiel's; or a net, which maps a batch of observation tensors to
    (logits, values for the mover). With a net, `batched=True` evaluates several leaves at once.
    """

    def __init__(
        self,
        game: Any,
        uct_c: float,
        max_simulations: int,
        evaluator: Any,
        solve: bool = True,
        random_state: np.random.RandomState | None = None,
        child_selection_fn: Callable[..., float] = SearchNode.uct_value,
        dirichlet_noise: tuple[float, float] | None = None,
        verbose: bool = False,
        dont_return_chance_node: bool = False,
        *,
        batched: bool | int = False,
    ) -> None:
        pyspiel.Bot.__init__(self)
        _check_game(game)
        if child_selection_fn not in (SearchNode.uct_value, SearchNode.puct_value):
            raise ValueError(
                "child_selection_fn must be SearchNode.uct_value or SearchNode.puct_value, "
                "because selection runs in C++"
            )
        self._game = game
        self.uct_c = real("uct_c", uct_c)
        self.max_simulations = whole("max_simulations", max_simulations)
        self.evaluator = evaluator
        self.solve = solve
        self.verbose = verbose
        self.max_utility = game.max_utility()
        self.dont_return_chance_node = dont_return_chance_node
        self._puct = child_selection_fn is SearchNode.puct_value
        self._noise = _checked_noise(*dirichlet_noise) if dirichlet_noise else None
        self._random_state = random_state or np.random.RandomState()
        self._batching = Batching.of(batched)
        self._exclusive = Exclusive("MCTSBot")
        self._prepare(evaluator)
        refuse_override(self, "_apply_tree_policy")

    def restart_at(self, state: Any) -> None:
        """There is nothing to do, since no tree outlives its move."""

    def step(self, state: Any) -> int:
        return self.step_with_policy(state)[1]

    def step_with_policy(self, state: Any) -> tuple[list[tuple[int, float]], int]:
        """A one-hot policy and its action, as in the original."""
        if state.is_chance_node():
            return [(pyspiel.INVALID_ACTION, 1.0)], pyspiel.INVALID_ACTION
        start = time.perf_counter()
        root = self.mcts_search(state)
        best = root.best_child()
        if self.verbose:
            _print_search(state, root, best, time.perf_counter() - start)
        policy = [(action, float(action == best.action)) for action in state.legal_actions()]
        return policy, best.action

    def mcts_search(self, state: Any) -> Any:
        """The root, a `SearchNode`, of a new search."""
        if state.is_terminal() or state.is_chance_node():
            raise ValueError("no player is to move in this state, so there is nothing to search")
        if _name_and_sizes(state.get_game()) != _name_and_sizes(self._game):
            raise ValueError(f"this bot plays {self._game}, not {state.get_game()}")
        with self._exclusive.hold():
            if self.evaluator is not self._prepared_for:
                self._prepare(self.evaluator)
            return Node.root(self._ask_net(state) if self._net else self._ask_evaluator(state))

    def _prepare(self, evaluator: Any) -> None:
        self._net: Session | None = None
        if hasattr(evaluator, "evaluate") and hasattr(evaluator, "prior"):
            if self._batching.max_leaves > 1:
                raise ValueError("batched needs a net: OpenSpiel's evaluators take one state")
        elif callable(evaluator):
            self._observed = ObservedRules(self._game, evaluator)
            self._net = open_session(self._observed, as_evaluator(evaluator))
        else:
            raise TypeError(
                f"evaluator must have evaluate(state) and prior(state), or be a net: {evaluator!r}"
            )
        self._prepared_for = evaluator

    def _ask_net(self, state: Any) -> _core.Search:
        assert self._net is not None
        settings = self._settings(None)
        if self._noise:
            settings.noise = fill(_core.Dirichlet(), Dirichlet(*self._noise))
        tree = self._new_tree(self._net, settings, self._observed.wrap(state.clone()), seeded=True)
        search_trees(self._net, [tree], self._batching.max_leaves)
        return tree

    def _ask_evaluator(self, state: Any) -> _core.Search:
        rules = Rules(self._game, evaluates_chance=not self.dont_return_chance_node)
        session, root = open_session(rules), rules.wrap(state.clone())
        evaluation = Evaluation(rules, self.evaluator, self._random_state, root, self._noise)
        has_chance = self._game.get_type().chance_mode.name != "DETERMINISTIC"
        tree = self._new_tree(session, self._settings(evaluation), root, seeded=has_chance)
        search_trees(session, [tree], answer=evaluation.reply)
        return tree

    def _new_tree(
        self, session: Session, settings: _core.Settings, root: Position, *, seeded: bool
    ) -> _core.Search:
        """Draws a seed only if it needs one, so that the generator keeps the original's order."""
        tree = session.new_tree(int(self._random_state.randint(2**31 - 1)) if seeded else 0)
        tree.configure(settings)
        tree.set_root(root)
        return tree

    def _settings(self, evaluation: Evaluation | None) -> _core.Settings:
        rule = _core.OpenSpielRule()
        rule.c, rule.puct = real("uct_c", self.uct_c), self._puct
        if evaluation is not None:
            rule.ask_late(evaluation.moves)
        # The original's first simulation evaluates the root, and a move needs a second.
        simulations = max(whole("max_simulations", self.max_simulations) - 1, 1)
        settings = self._batching.settings(rule, simulations)
        settings.solver = bool(self.solve)
        return settings


def _check_game(game: Any) -> None:
    if not isinstance(game, pyspiel.Game):
        raise TypeError(f"game must be a pyspiel.Game, not {game!r}")
    kind = game.get_type()
    try:
        refuse_unsearchable(kind.short_name, kind)
    except GameError as error:  # The original refuses a game with ValueError.
        raise ValueError(str(error)) from None
    if kind.reward_model.name != "TERMINAL":
        raise ValueError(f"{kind.short_name} has rewards before its end; pymcts.MCTS can search it")


def _name_and_sizes(game: Any) -> tuple[str, int, int]:
    return game.get_type().short_name, game.num_players(), game.num_distinct_actions()


def _checked_noise(epsilon: float, alpha: float) -> tuple[float, float]:
    return real("the noise's epsilon", epsilon, high=1), real("its alpha", alpha, 1e-6, 1e6)


def _print_search(state: Any, root: Any, best: Any, seconds: float) -> None:
    print(f"{root.explore_count} simulations in {seconds:.3f} s\n{root.to_str(state)}")
    print(f"Moves:\n{root.children_str(state)}")
    if best.children:
        print(f"Replies to the best:\n{best.children_str(state.child(best.action))}")
