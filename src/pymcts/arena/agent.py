"""A player in the user's own `env.step` loop."""

import os
from collections.abc import Mapping
from typing import Any

from pymcts.arena.parser import as_player
from pymcts.arena.players import Player, make_search, with_bins_of
from pymcts.games import make_game
from pymcts.games.environment import Environment
from pymcts.search.learned import is_learned


class Agent:
    """Chooses the actions of a Gymnasium or PettingZoo environment, which it never steps itself.

        agent = pymcts.Agent("runs/cartpole", env)
        observation, reward, terminated, truncated, info = env.step(agent.act(observation, info))

    `player` is one that searches, such as a run's folder, "runs/cartpole:100" or "uct:200".
    """

    def __init__(
        self, player: Player | str | os.PathLike[str], env: Any, *, seed: int | None = None
    ) -> None:
        game = None if isinstance(env, str | os.PathLike) or callable(env) else make_game(env)
        if not isinstance(game, Environment):
            raise TypeError(f"env must be the environment that you step, not {env!r}")
        chosen = as_player(os.fspath(player) if isinstance(player, os.PathLike) else player, game)
        if chosen.evaluator is None:
            raise ValueError(f"an Agent needs a player that searches, which {chosen.name} does not")
        game = with_bins_of(chosen, game)
        self._game = game.without_copies() if is_learned(chosen.evaluator) else game.with_copies()
        self._mcts = make_search(chosen, self._game, threads=1, seed=seed)
        self._env = env

    def act(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        """The action for the latest observation. Pass `info` too if it holds an action mask."""
        state = self._game.state_of(self._env, observation, info or {})
        return self._game.own_action(self._mcts.search(state).action)
