"""What differs between Gymnasium and PettingZoo: how to reset an environment, and step it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium

from pymcts.errors import GameError
from pymcts.games.adapters.environments.spaces import MASK, Actions, Floats, encoder_of

_SECRETS = {
    **dict.fromkeys(("hanabi", "holdem", "rummy", "rlcard"), "its players hold hidden cards"),
    "classic.rps": "its players move at once",
}


class Moment(NamedTuple):
    """All that an environment says after a step."""

    observation: Floats
    legal: Sequence[int]
    player: int
    rewards: tuple[float, ...]
    is_over: bool = False
    is_truncated: bool = False
    """Whether only a limit has ended it."""

    @property
    def key(self) -> tuple[Any, ...]:
        return self.observation.tobytes(), *self[1:]


class Driver(ABC):
    """Serves every instance of one environment."""

    seats = 1
    is_board_game = False
    """Whether two players get opposite rewards, from -1 to 1, and only at the end."""
    time_limit: int | None = None

    def __init__(self, observations: Any, actions: Any, channels_last: bool) -> None:
        self.actions, self._space = Actions(actions), observations
        self.encoder = encoder_of(observations, channels_last)

    @abstractmethod
    def reset(self, env: Any, seed: int) -> Moment: ...

    @abstractmethod
    def step(self, env: Any, action: int) -> Moment: ...

    @abstractmethod
    def look(self, env: Any, observation: Any, info: Mapping[str, Any]) -> Moment:
        """The unfinished moment in which `env` has just given these."""

    def _moment(self, observation: Any, mask: Any, player: int) -> Moment:
        if isinstance(observation, Mapping):
            mask = observation.get(MASK, mask)
        try:
            numbers = self.encoder.encode(observation)
        except (TypeError, ValueError, LookupError) as error:
            raise GameError(
                f"the observation {observation!r:.80} does not fit its space, {self._space!r:.80}"
            ) from error
        return Moment(numbers, self.actions.open_by(mask), player, (0.0,) * self.seats)


def _after_step(
    seen: Moment, rewards: tuple[float, ...], terminated: bool, truncated: bool
) -> Moment:
    is_truncated = bool(truncated and not terminated and seen.legal)
    return Moment(*seen[:3], rewards, bool(terminated or truncated), is_truncated)


class GymnasiumDriver(Driver):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env.observation_space, env.action_space, channels_last=False)
        self._has_masks = env.has_wrapper_attr("action_masks")  # as Stable-Baselines3 asks for
        layer: Any = env
        while isinstance(layer, gymnasium.Wrapper):
            if isinstance(layer, gymnasium.wrappers.TimeLimit):
                self.time_limit = layer._max_episode_steps
            layer = layer.env

    def reset(self, env: Any, seed: int) -> Moment:
        return self.look(env, *env.reset(seed=seed))

    def step(self, env: Any, action: int) -> Moment:
        observation, reward, *ends, info = env.step(self.actions.for_environment(action))
        if len(ends) != 2:
            raise GameError("step must return observation, reward, terminated, truncated and info")
        return _after_step(self.look(env, observation, info), (float(reward),), *ends)

    def look(self, env: Any, observation: Any, info: Mapping[str, Any]) -> Moment:
        mask = env.get_wrapper_attr("action_masks")() if self._has_masks else info.get(MASK)
        return self._moment(observation, mask, 0)


class PettingZooDriver(Driver):
    def __init__(self, env: Any) -> None:
        module = type(env.unwrapped).__module__
        refuse_secrets(module)
        if env.metadata.get("is_parallelizable"):
            raise GameError(secrecy("its agents move at once"))
        self._agents = first, *others = list(env.possible_agents)
        for space in (env.observation_space, env.action_space):
            if any(space(agent) != space(first) for agent in others):
                raise GameError("its agents have different spaces, and one net plays them all")
        self.seats = len(self._agents)
        self.is_board_game = module.startswith("pettingzoo.classic.")
        super().__init__(env.observation_space(first), env.action_space(first), channels_last=True)

    def reset(self, env: Any, seed: int) -> Moment:
        env.reset(seed=seed)
        return self._look_at_mover(env)

    def step(self, env: Any, action: int) -> Moment:
        env.step(self.actions.for_environment(action))
        rewards = tuple(float(env.rewards.get(agent, 0)) for agent in self._agents)
        done = {agent for agent in env.agents if env.terminations[agent] or env.truncations[agent]}
        is_over = len(done) == len(env.agents)
        while not is_over and env.agent_selection in done:
            env.step(None)  # An agent that has finished before the others has to leave.
        if self.is_board_game and (sum(rewards) != 0 or (any(rewards) and not is_over)):
            raise GameError(
                f"a wrapper gave the rewards {rewards}, but PettingZoo's board games are searched "
                "as zero-sum, with rewards only at the end"
            )
        is_cut = is_over and not (self.is_board_game or all(env.terminations.values()))
        return _after_step(self._look_at_mover(env), rewards, is_over and not is_cut, is_cut)

    def look(self, env: Any, observation: Any, info: Mapping[str, Any]) -> Moment:
        return self._moment(observation, info.get(MASK), self._agents.index(env.agent_selection))

    def _look_at_mover(self, env: Any) -> Moment:
        mover = env.agent_selection
        return self.look(env, env.observe(mover), env.infos.get(mover, {}))


def refuse_secrets(module: str) -> None:
    """Knows PettingZoo's own such games by the name of their module."""
    for word, reason in _SECRETS.items():
        if module.startswith("pettingzoo.") and word in module:
            raise GameError(secrecy(reason))


def secrecy(reason: str) -> str:
    return (
        f"{reason}, and a search would see what they cannot. `pymcts regret` solves OpenSpiel's "
        "games of hidden information"
    )
