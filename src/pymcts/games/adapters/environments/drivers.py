"""What differs between Gymnasium and PettingZoo: how to reset an environment, and step it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from pymcts.errors import GameError
from pymcts.games.adapters.environments.actions import Actions
from pymcts.games.adapters.environments.layers import (
    declared,
    declared_bins,
    go_board_size,
    is_board_game,
    layers,
    library_of,
)
from pymcts.games.adapters.environments.observations import MASK, Floats, Observations, is_picture
from pymcts.games.answers import MAX_PLAYERS

_ROUNDING = 1e-6  # of a total in float32


class TimeStep(NamedTuple):
    """All that an environment says after a reset or a step."""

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
    unrecorded_channels_last: list[bool]
    """For each of the observation's `stacks`: the order of axes for a model that records none."""

    def __init__(self, env: Any, observations: Any, actions: Any) -> None:
        # A wrapper that makes the actions discrete may have `action_bins` of its own.
        is_continuous = isinstance(actions, gymnasium.spaces.Box)
        self.actions = Actions(actions, declared_bins(env) if is_continuous else None)
        self.observations = Observations(observations)
        said = declared(env, "channels_last")
        self.channels_last = [
            self._is_channels_last(env, space) if said is None else said
            for space in self.observations.stacks
        ]

    @abstractmethod
    def reset(self, env: Any, seed: int) -> TimeStep: ...

    @abstractmethod
    def step(self, env: Any, action: int) -> TimeStep: ...

    @abstractmethod
    def look(self, env: Any, observation: Any, info: Mapping[str, Any]) -> TimeStep:
        """The step of an unfinished episode in which `env` has just given that observation."""

    def _is_channels_last(self, env: Any, space: Any) -> bool:
        return is_picture(space)

    def _seen(self, observation: Any, mask: Any, player: int, actions: Any) -> TimeStep:
        self.actions.require_space(actions)
        if isinstance(observation, Mapping):
            mask = observation.get(MASK, mask)
        numbers = self.observations.read(observation)
        return TimeStep(numbers, self.actions.allowed_by(mask), player, (0.0,) * self.seats)

    def _ending(self, observe: Callable[[], Any], rewards: tuple[float, ...]) -> TimeStep:
        """No net sees an ending, so its observation may be missing or out of range."""
        numbers = np.zeros(self.observations.size, np.float32)
        with suppress(Exception):
            numbers = self.observations.read(observe())
        return TimeStep(numbers, (), 0, rewards, is_over=True)


def _reward(given: Any) -> float:
    try:
        reward = float(given.item() if isinstance(given, np.ndarray) else given)
    except (TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise GameError(f"the reward {given!r:.80} is not one finite number")
    return reward


class GymnasiumDriver(Driver):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        try:
            spaces = env.observation_space, env.action_space
        except AttributeError as error:
            raise GameError(f"it must have its spaces before it is reset ({error})") from None
        super().__init__(env, *spaces)
        shapes = [space.shape for space in self.observations.stacks]
        self.unrecorded_channels_last = [shape[0] >= min(shape[1:]) for shape in shapes]
        limits = [each for each in layers(env) if isinstance(each, gymnasium.wrappers.TimeLimit)]
        self.time_limit = min((each._max_episode_steps for each in limits), default=None)
        self._has_masks = env.has_wrapper_attr("action_masks")  # as Stable-Baselines3 asks for

    def reset(self, env: Any, seed: int) -> TimeStep:
        given = env.reset(seed=seed)
        if not (_has_length(given, 2) and isinstance(given[1], Mapping | None)):
            raise GameError(f"reset must return observation and info, not {given!r:.80}")
        return self.look(env, *given)

    def step(self, env: Any, action: int) -> TimeStep:
        if not _has_length(given := env.step(self.actions.for_environment(action)), 5):
            raise GameError("step must return observation, reward, terminated, truncated and info")
        observation, reward, terminated, truncated, info = given
        rewards = (_reward(reward),)
        if terminated:
            return self._ending(lambda: observation, rewards)
        seen = self.look(env, observation, info)
        return TimeStep(*seen[:3], rewards, bool(truncated), bool(truncated))

    def look(self, env: Any, observation: Any, info: Mapping[str, Any]) -> TimeStep:
        mask = env.get_wrapper_attr("action_masks") if self._has_masks else (info or {}).get(MASK)
        return self._seen(observation, mask() if callable(mask) else mask, 0, env.action_space)

    def _is_channels_last(self, env: Any, space: Any) -> bool:
        stacker = gymnasium.wrappers.FrameStackObservation
        return is_picture(space) and not any(isinstance(each, stacker) for each in layers(env))


def _has_length(given: object, length: int) -> bool:
    return isinstance(given, tuple | list) and len(given) == length


class PettingZooDriver(Driver):
    def __init__(self, env: Any) -> None:
        self._agents = list(getattr(env, "possible_agents", ()))
        if not 0 < len(self._agents) <= MAX_PLAYERS:
            raise GameError(
                f"it has {len(self._agents)} possible_agents, and the limit is 1 to {MAX_PLAYERS}"
            )
        first, *others = self._agents
        for space in (env.observation_space, env.action_space):
            if any(space(agent) != space(first) for agent in others):
                raise GameError("its agents have different spaces, and one net plays them all")
        self.seats, self.is_board_game = len(self._agents), is_board_game(env)
        super().__init__(env, env.observation_space(first), env.action_space(first))
        self.unrecorded_channels_last = [True] * len(self.observations.stacks)
        self._is_go = hasattr(env.unwrapped, "_overwrite_go_global_variables")
        self._pays_by_last = False
        """Set once `rewards` has been seen to differ from what `last()` reports."""

    def reset(self, env: Any, seed: int) -> TimeStep:
        with go_board_size(env) if self._is_go else nullcontext():
            env.reset(seed=seed)
            return self._next_turn(env, (0.0,) * self.seats)

    def step(self, env: Any, action: int) -> TimeStep:
        mover, before = env.agent_selection, _totals(env)
        with go_board_size(env) if self._is_go else nullcontext():
            env.step(self.actions.for_environment(action))
            step = self._next_turn(env, self._rewards(env, mover, before))
        if self.is_board_game and (
            sum(step.rewards) != 0 or (any(step.rewards) and not step.is_over)
        ):
            raise GameError(
                f"a wrapper gave the rewards {step.rewards}, but PettingZoo's board games are "
                "searched as zero-sum, with rewards only at the end"
            )
        return step

    def look(self, env: Any, observation: Any, info: Mapping[str, Any]) -> TimeStep:
        if (mover := env.agent_selection) not in self._agents:
            raise GameError(f"the agent {mover!r} is not one of its possible_agents")
        seat, mask = self._agents.index(mover), (info or {}).get(MASK)
        return self._seen(observation, mask, seat, env.action_space(mover))

    def _is_channels_last(self, env: Any, space: Any) -> bool:
        return library_of(type(env.unwrapped)) == "pettingzoo" or is_picture(space)

    def _rewards(self, env: Any, mover: Any, before: dict[Any, float]) -> tuple[float, ...]:
        """Each seat's reward for this step, such that they add up to what `last()` reports.

        That is usually `env.rewards`. Otherwise it is read from the totals behind `last()`, which
        were `before` the step, and of which the mover's starts again from 0.
        """
        after = before | _totals(env)
        given = env.rewards
        listed = tuple(_reward(given.get(agent, 0)) for agent in self._agents)
        if not (any(listed) or any(after.values())):
            return listed
        added = [after.get(agent, 0) - before.get(agent, 0) for agent in self._agents]
        reported = list(added)
        reported[self._agents.index(mover)] = after.get(mover, 0)
        if not self._pays_by_last:
            # Many environments never restart the mover's total, and mean the same by `rewards`.
            slack = _ROUNDING * max(map(abs, after.values()), default=0)
            if not after or any(_are_close(listed, each, slack) for each in (added, reported)):
                return listed
            if not any((*before.values(), *after.values())):
                if not _playing(env):
                    return listed
                raise GameError(
                    f"its rewards {listed} never reach last(); end step with _accumulate_rewards()"
                )
            self._pays_by_last = True
        return tuple(reported)

    def _next_turn(self, env: Any, rewards: tuple[float, ...]) -> TimeStep:
        mover, playing = env.agent_selection, _playing(env)
        for _ in self._agents:  # An agent that has finished before the others has to leave.
            if playing and mover not in playing:
                env.step(None)
                mover, playing = env.agent_selection, _playing(env)
        is_over = not playing
        if is_over and (self.is_board_game or not _is_truncated(env)):
            return self._ending(lambda: env.observe(mover), rewards)
        seen = self.look(env, env.observe(mover), env.infos.get(mover, {}))
        return TimeStep(*seen[:3], rewards, is_over, is_over)


def _playing(env: Any) -> list[Any]:
    terminations, truncations = env.terminations, env.truncations
    return [agent for agent in env.agents if not (terminations[agent] or truncations[agent])]


def _is_truncated(env: Any) -> bool:
    return any(cut and not env.terminations.get(agent) for agent, cut in env.truncations.items())


def _totals(env: Any) -> dict[Any, float]:
    totals = getattr(env, "_cumulative_rewards", {})
    return {agent: _reward(total) if total else 0.0 for agent, total in totals.items()}


def _are_close(first: Sequence[float], second: Sequence[float], slack: float) -> bool:
    return all(abs(a - b) <= slack for a, b in zip(first, second, strict=True))
