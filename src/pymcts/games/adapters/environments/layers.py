"""An environment and its wrappers: what they declare, and what is known of the libraries' own."""

import inspect
import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any

import gymnasium

from pymcts._support.advice import advice
from pymcts.errors import GameError
from pymcts.games.answers import MAX_ACTIONS

DECLARATIONS = "perfect_information", "independent_episodes", "channels_last", "action_bins"
LIBRARIES = "gymnasium", "pettingzoo"

_BOARD_GAMES = tuple(
    f"pettingzoo.classic.{name}." for name in ("chess", "connect_four", "go", "tictactoe")
)
# Prefixes of the classes that show all of their state, or pass on all that they are shown.
_OPEN = (
    *_BOARD_GAMES,
    "gymnasium.envs.classic_control.",
    *(f"gymnasium.envs.toy_text.{name}." for name in ("cliffwalking", "frozen_lake", "taxi")),
    *(f"gymnasium.wrappers.{name}." for name in ("common", "stateful_reward")),
    "gymnasium.wrappers.stateful_action.RepeatAction",
    *(
        f"gymnasium.wrappers.stateful_observation.{name}Observation"
        for name in ("FrameStack", "Normalize", "TimeAware")
    ),
    *(
        f"gymnasium.wrappers.transform_observation.{name}Observation"
        for name in ("Flatten", "Rescale", "Reshape")
    ),
    *(
        f"pettingzoo.utils.wrappers.{name}."
        for name in (
            *("agent_indicator", "assert_out_of_bounds", "base", "capture_stdout", "clip_reward"),
            *("flatten", "frame_stack", "order_enforcing", "reshape", "terminate_illegal"),
        )
    ),
)
_SECRETS = {
    **dict.fromkeys(("hanabi", "holdem", "rummy", "rlcard"), "its players hold hidden cards"),
    **dict.fromkeys(("classic.rps", "parallel_to_aec", "parallel_env"), "its players move at once"),
}
_RECORDERS = "HumanRendering", "RecordVideo", "RenderCollection"


def is_environment(kind: type) -> bool:
    return any(base.__name__ in ("Env", "AECEnv") for base in kind.__mro__)


def library_of(kind: type) -> str:
    return getattr(kind, "__module__", "").partition(".")[0]  # SWIG's types have none.


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    found = [env]
    while is_environment(type(inner := vars(found[-1]).get("env"))) and inner not in found:
        found.append(inner)
    return found


def users_attributes(layer: Any) -> dict[str, Any]:
    """All those of the user's own class, and the functions that a library's layer was given."""
    is_own = library_of(type(layer)) not in LIBRARIES
    return {name: value for name, value in vars(layer).items() if is_own or callable(value)}


def is_recorder(kind: type) -> bool:
    """Whether it is a wrapper that only shows or records the frames."""
    return any(
        library_of(base) in LIBRARIES and base.__name__ in _RECORDERS for base in kind.__mro__
    )


def takes_snapshots(kind: type) -> bool:
    return all(callable(getattr(kind, name, None)) for name in ("snapshot", "restore"))


def is_board_game(env: Any) -> bool:
    return _full_name(env.unwrapped).startswith(_BOARD_GAMES)


def own_declaration(layer: Any, name: str) -> bool | None:
    """What this layer itself declares, and not what it forwards from the layer inside it."""
    try:
        value = object.__getattribute__(layer, name)
    except AttributeError:
        return None
    if not isinstance(value, bool | None):
        raise GameError(f"{name} must be True or False, not {value!r:.80}")
    return value


def declared(env: Any, name: str) -> bool | None:
    """The value that the outermost declaring layer gives, or None if no layer declares it."""
    said = (own_declaration(layer, name) for layer in layers(env))
    return next((value for value in said if value is not None), None)


def declared_bins(env: Any) -> int | None:
    said = (inspect.getattr_static(layer, "action_bins", None) for layer in layers(env))
    bins = next((value for value in said if value is not None), None)
    if bins is None:
        return None
    if isinstance(bins, Integral) and 2 <= int(bins) <= MAX_ACTIONS:
        return int(bins)
    raise GameError(f"action_bins must be a number from 2 to {MAX_ACTIONS:,}, not {bins!r:.80}")


def how_to_declare(name: str, value: bool = True) -> str:
    return advice(
        python=f"set env.{name} = {value}", command=f"add the option {name}={str(value).lower()}"
    )


def undeclared_layers(stack: list[Any], name: str = "perfect_information") -> list[Any]:
    """The layers outside the outermost that declares it True."""
    return list(itertools.takewhile(lambda layer: not own_declaration(layer, name), stack))


def doubtful_layer(env: Any) -> Any:
    """The outermost layer that is neither known nor declared to hide nothing, or else None."""
    for layer in undeclared_layers(layers(env)):
        if own_declaration(layer, "perfect_information") is False or not _is_open(layer):
            return layer
    return None


def _is_open(layer: Any) -> bool:
    kind = type(layer)
    if vars(layer).keys() & {"step", "reset", "observe"}:  # The user has replaced a method.
        return False
    for base in gymnasium.RewardWrapper, gymnasium.ActionWrapper:
        # These pass the observations on, and have no part in a reset.
        if issubclass(kind, base) and (kind.step, kind.reset) == (base.step, base.reset):
            return True
    # Taxi draws at the reset whether its passenger will be fickle.
    return _full_name(layer).startswith(_OPEN) and not vars(layer).get("fickle_passenger")


def has_certain_table(env: Any) -> bool:
    """Whether it is one of Gymnasium's toy games, with a single outcome listed for every step.

    Such a game draws a random number at each step all the same.
    """
    is_known = all(_is_open(each) and _full_name(each).startswith(_OPEN) for each in layers(env))
    if not (is_known and _full_name(env.unwrapped).startswith("gymnasium.envs.toy_text.")):
        return False
    return all(len(outcomes) == 1 for row in env.unwrapped.P.values() for outcomes in row.values())


def refuse_secrets(name: str) -> None:
    """Refuses PettingZoo's own games of hidden information. `name` is a class with its module."""
    for word, reason in _SECRETS.items():
        if name.startswith("pettingzoo.") and word in name:
            raise GameError(
                f"{reason}, and a search would see what they cannot. `pymcts regret` solves "
                "OpenSpiel's games of hidden information"
            )


def refuse_known_faults(env: Any) -> None:
    if any(base.__name__ == "ParallelEnv" for base in type(env).__mro__):
        refuse_secrets("pettingzoo.parallel_env")
    for layer in layers(env):
        refuse_secrets(_full_name(layer))
        is_updating = vars(layer).get("_update_running_mean")
        if is_updating and declared(env, "independent_episodes") is not False:
            raise GameError(
                f"{type(layer).__name__} keeps running statistics, so a net would not be trained "
                "on what your own loop shows it. Play a few episodes first, and then set its "
                "update_running_mean to False"
            )


@contextmanager
def go_board_size(env: Any = None) -> Iterator[None]:
    """PettingZoo's Go keeps its board size in a module's globals, which all its instances share.

    This sets them for `env`, if one is given, and restores them afterwards.
    """
    module = sys.modules.get("pettingzoo.classic.go.go_base")
    before = dict(vars(module)) if module else {}
    try:
        with suppress(AttributeError):  # It is another game.
            if module and env.unwrapped._N != module.N:
                env.unwrapped._overwrite_go_global_variables(env.unwrapped._N)
        yield
    finally:
        if module:
            vars(module).update(before)


def _full_name(layer: Any) -> str:
    return f"{type(layer).__module__}.{type(layer).__name__}"
