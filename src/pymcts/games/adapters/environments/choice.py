"""Which game an environment becomes, from what is declared, known and verified.

It is searched by copying if its copies are sound, it hides nothing, and its episodes are
independent. Otherwise it only steps forward, which is enough for MuZero, and says why.
"""

import random
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import gymnasium

from pymcts.errors import GameError
from pymcts.games.adapters.environments.copies import is_stock
from pymcts.games.adapters.environments.drivers import Driver, GymnasiumDriver, PettingZooDriver
from pymcts.games.adapters.environments.games import CopiedEnvironment, ForwardEnvironment
from pymcts.games.adapters.environments.instances import Instance
from pymcts.games.adapters.environments.layers import (
    LIBRARIES,
    declared,
    doubtful_layer,
    how_to_declare,
    layers,
    library_of,
    own_declaration,
    refuse_known_faults,
    undeclared_layers,
)
from pymcts.games.adapters.environments.originals import Original, first_copy, rebuilt
from pymcts.games.adapters.environments.self_contained import might_hide, why_not_self_contained
from pymcts.games.adapters.environments.sources import (
    Copies,
    Pool,
    SoleInstance,
    Succession,
    WatchedCopies,
    why_not_independent,
)
from pymcts.games.adapters.environments.trial import Carried, Findings, Trial, why_uncopyable
from pymcts.games.environment import Environment
from pymcts.games.hidden import why_not_open
from pymcts.games.playthrough import random_move

_STEPS_FOR_SUMS = 300


def game_of(name: str, env: Any, make: Callable[[], Any] | None) -> Environment:
    refuse_known_faults(env)
    driver = (GymnasiumDriver if isinstance(env, gymnasium.Env) else PettingZooDriver)(env)
    try:
        original = Original.of(env, make)
    except Exception as error:  # Each type has its own way to refuse.
        why = why_uncopyable(error)
        game = sample = _pooled_game(name, driver, env, _instance_maker(env, make, why), why)
    else:
        before = original.instance.contents()
        findings = Trial(driver, original.instance).copies()
        # A copy normally gets its own version of the lists and arrays on the user's class. If the
        # trial has changed the class's version, the code writes to `Class.name`, and would never
        # see those writes in `self.name`. So start again, with copies that share that data.
        if first_copy(env).contents() != before:
            original = Original.of(env, make, class_data=False)
            findings = Trial(driver, original.instance).copies()
        original.instance.uses_globals = findings.uses_globals
        game = _copyable_game(name, driver, original, findings)
        sample = ForwardEnvironment(name, driver, Copies(original), "it is only a sample")
    if game.num_players == 2 and game.step_rewards:
        game.zero_sum = _seems_zero_sum(sample)
    return game


def _copyable_game(
    name: str, driver: Driver, original: Original, findings: Findings
) -> Environment:
    """For an environment that could be copied as it was given."""
    env, trial = original.instance.env, Trial(driver, original.instance)
    forward = partial(ForwardEnvironment, name, driver)
    if not findings.is_isolated:
        return forward(SoleInstance(original.copy, is_single=True), str(findings.fault))
    if findings.fault:
        return _pooled_game(name, driver, env, original.copy, findings.fault)

    is_known, is_independent = is_stock(env), declared(env, "independent_episodes")
    carried = Carried() if is_known else trial.carried()
    _refuse_carried_state(carried, is_independent)
    in_turn = is_independent is False or carried.matters or bool(carried.lasting)
    copies = Copies(original)
    if not (in_turn or is_known or is_independent):
        copies = WatchedCopies(original, driver, carried.overwritten)
    source = Succession(original) if in_turn else copies

    game = CopiedEnvironment(name, driver, findings, copies)
    game.may_hide = not is_known or declared(env, "perfect_information") is True
    if (layer := doubtful_layer(env)) is not None:
        if own_declaration(layer, "perfect_information") is False:
            return forward(source, f"{type(layer).__name__} declares perfect_information = False")
        if doubt := _why_it_might_hide(game, trial, original, carried):
            return forward(source, might_hide(doubt, type(layer).__name__))
        game.undeclared_layer, game.may_hide = type(layer).__name__, False
        game.logs = carried.lasting | carried.overwritten
    elif not is_known:
        # The environment hides nothing, but a wrapper of the user's that changes its rewards or
        # actions could still hold a secret.
        wrappers = undeclared_layers(trial.started_layers())
        if doubt := why_not_self_contained(wrappers, game.num_actions):
            return forward(source, might_hide(doubt, type(env).__name__))
    if not in_turn:
        return game
    if is_independent is False:
        chained = forward(source, "it declares independent_episodes = False")
    else:
        chained = forward(source, why_not_independent(carried.lasting))
    chained.searchable, chained.is_random = game, game.is_random
    return chained


def _refuse_carried_state(carried: Carried, is_independent: bool | None) -> None:
    cause = min(carried.lasting, default="something that it keeps")
    if is_independent and carried.matters:
        raise GameError("it declares independent_episodes, but one went differently after another")
    if is_independent is None and carried.follows_play:
        raise GameError(
            f"{cause} makes an episode depend on how the earlier ones were played, so a net would "
            "not be trained on what your own loop shows it. Reset or freeze that. To train on a "
            f"copy that goes its own way, {how_to_declare('independent_episodes', False)}"
        )


def _why_it_might_hide(
    game: CopiedEnvironment, trial: Trial, original: Original, carried: Carried
) -> str | None:
    """None if nothing can be hidden: the state follows from moves that every player has seen."""
    if game.is_random:
        return "its steps draw random numbers"
    if original.instance.snapshots:
        return "pymcts cannot look into its simulator"
    if carried.matters:
        return "an episode depends on the earlier ones"
    return (
        trial.why_random_start()
        or why_not_self_contained(trial.started_layers(), game.num_actions)
        or (why_not_open(game) if game.num_players > 1 else None)
    )


def _pooled_game(
    name: str, driver: Driver, env: Any, make: Callable[[int], Instance], fault: str
) -> Environment:
    """For an environment without sound copies, whose episodes are played in new instances.

    No trial can then show that its episodes are independent, so that must be known or declared.
    """
    why = f"{fault}. A simulator can give its own copies, by snapshot() and restore(snapshot)"
    is_independent = declared(env, "independent_episodes")
    if is_independent is None:
        is_independent = all(library_of(type(each)) in LIBRARIES for each in layers(env))
        advice = f". To play several episodes at once, {how_to_declare('independent_episodes')}"
        why += "" if is_independent else advice
    return ForwardEnvironment(name, driver, Pool(make, is_single=not is_independent), why)


def _instance_maker(
    env: Any, make: Callable[[], Any] | None, why: str
) -> Callable[[int], Instance]:
    """Each episode begins with a reset, so an instance that has lost its state will do."""
    if make:
        return lambda _seed: Instance(make())
    try:
        return Original(Instance(rebuilt(env, 0))).rebuilt
    except Exception:  # Each type has its own way to refuse.
        # The error waits for the first episode, since an Agent with a learned model plays none.
        return partial(_refuse_playing, why)


def _refuse_playing(why: str, _seed: int) -> NoReturn:
    raise GameError(
        f"pymcts never steps your own environment, and {why}. Pass a function that makes one, "
        "as in train(lambda: MyEnv())"
    )


def _seems_zero_sum(game: Environment) -> bool:
    """Whether the rewards sum to 0 in random play. The game raises if later ones do not."""
    rng, state, paid = random.Random(0), game.initial_state(), []
    for _ in range(_STEPS_FOR_SUMS):
        state = game.initial_state() if game.is_terminal(state) else state
        state = game.next_state(state, random_move(game, state, rng))
        paid += [rewards] if any(rewards := game.rewards(state)) else []
    return bool(paid) and not any(map(sum, paid))
