"""Simulations a second in self-play alone, by mctx with pgx. It is device_speed.py's peer.

    python benchmarks/device_speed_mctx.py connect4 --device cuda

It needs jax, mctx and pgx, and not pymcts. The peer gets every advantage: the best of several
batches, no time for compiling, bfloat16 with channels last, no batch norm, the smallest heads, and
samples that never leave the device.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from pgx._src.games import connect_four, go  # the rules alone, without the slower Env around them

Rules: TypeAlias = connect_four.Game | go.Game
States: TypeAlias = connect_four.GameState | go.GameState
"""With a leading axis for the games."""

CHANNEL_STEP = 8  # Tensor cores take channels in multiples of this.
HIDDEN = 64


class Game(NamedTuple):
    rules: Rules
    plies: int
    """Of a long game."""
    batches: tuple[int, ...]


GAMES = {
    "connect4": Game(connect_four.Game(), 30, (4096, 8192, 16_384, 32_768)),
    "go:size=9": Game(go.Game(size=9), 120, (2048, 4096, 8192, 16_384)),
}


class Layer(NamedTuple):
    weight: jax.Array  # [3, 3, inputs, outputs] or [inputs, outputs]
    bias: jax.Array

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.weight.ndim == 2:
            return x @ self.weight + self.bias
        layout = "NHWC", "HWIO", "NHWC"
        x = jax.lax.conv_general_dilated(x, self.weight, (1, 1), "SAME", dimension_numbers=layout)
        return x + self.bias


class Net(NamedTuple):
    """The tower of pymcts's built-in net."""

    stem: Layer
    blocks: list[tuple[Layer, Layer]]
    cells: Layer
    policy: Layer
    hidden: Layer
    value: Layer

    def __call__(self, planes: jax.Array) -> tuple[jax.Array, jax.Array]:
        """From [games, height, width, planes] to logits [games, actions] and values [games]."""
        padding = [(0, 0)] * 3 + [(0, -planes.shape[3] % CHANNEL_STEP)]
        x = jax.nn.relu(self.stem(jnp.pad(planes.astype(jnp.bfloat16), padding)))
        for first, second in self.blocks:
            x = jax.nn.relu(second(jax.nn.relu(first(x))) + x)
        logits = self.policy(self.cells(x).reshape(len(x), -1))
        values = self.value(jax.nn.relu(self.hidden(x.mean((1, 2)))))
        return logits.astype(jnp.float32), jnp.tanh(values[:, 0].astype(jnp.float32))


def untrained_net(rules: Rules, blocks: int, channels: int) -> Net:
    """Its logits are nearly level. Sharp ones would make deep trees, which slow mctx down."""
    random, start = np.random.default_rng(0), rules.init()
    height, width, planes = jax.eval_shape(rules.observe, start, start.color).shape
    (actions,) = jax.eval_shape(rules.legal_action_mask, start).shape

    def layer(*shape: int) -> Layer:
        bound = np.prod(shape[:-1]) ** -0.5  # as torch starts a layer
        weight, bias = (random.uniform(-bound, bound, size) for size in (shape, shape[-1]))
        return Layer(jnp.asarray(weight, jnp.bfloat16), jnp.asarray(bias, jnp.bfloat16))

    tower = partial(layer, 3, 3, channels, channels)
    return Net(
        stem=layer(3, 3, planes + -planes % CHANNEL_STEP, channels),
        blocks=[(tower(), tower()) for _ in range(blocks)],
        cells=layer(channels, 1),
        policy=layer(height * width, actions),
        hidden=layer(channels, HIDDEN),
        value=layer(HIDDEN, 1),
    )


def where(chosen: jax.Array, these: States, others: States) -> States:
    """For each game, one of two states."""
    return jax.tree.map(partial(jax.vmap(jnp.where), chosen), these, others)


def new_games(rules: Rules, count: int) -> States:
    return jax.vmap(rules.init, axis_size=count)()


def step(rules: Rules, states: States, actions: jax.Array) -> tuple[States, jax.Array, jax.Array]:
    """The next states, the movers' rewards, and which games are over."""
    after = jax.vmap(rules.step)(states, actions)
    rewards = jax.vmap(lambda state, mover: rules.rewards(state)[mover])(after, states.color)
    return after, rewards, jax.vmap(rules.is_terminal)(after)


def staggered_games(game: Game, count: int) -> States:
    """Games of every age, as in a long run. The cost of a move depends on its stage."""
    rules, (age_key, move_key) = game.rules, jax.random.split(jax.random.key(0))
    ages = jax.random.randint(age_key, count, 0, game.plies)

    def random_move(ply: jax.Array, states: States) -> States:
        logits = jnp.where(jax.vmap(rules.legal_action_mask)(states), 0.0, -jnp.inf)
        actions = jax.random.categorical(jax.random.fold_in(move_key, ply), logits)
        after, _, over = step(rules, states, actions)
        return where((ply < ages) & ~over, after, states)

    return jax.lax.fori_loop(0, game.plies, random_move, new_games(rules, count))


def play_move(
    rules: Rules, simulations: int, net: Net, states: States, key: jax.Array
) -> tuple[States, jax.Array, Any]:
    """A search and a move in each game, which restarts if it is over.

    Returns the next states and key, and the samples, so that the compiler cannot drop their work.
    """
    observe, legal = jax.vmap(rules.observe), jax.vmap(rules.legal_action_mask)

    def recur(net: Net, _: jax.Array, actions: jax.Array, before: States) -> tuple[Any, States]:
        after, rewards, over = step(rules, before, actions)
        logits, values = net(observe(after, after.color))
        output = mctx.RecurrentFnOutput(
            reward=rewards,
            discount=jnp.where(over, 0.0, -1.0),
            prior_logits=jnp.where(legal(after), logits, -1e9),
            value=jnp.where(over, 0.0, values),
        )
        return output, after

    key, search_key = jax.random.split(key)
    logits, values = net(planes := observe(states, states.color))
    root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
    found = mctx.gumbel_muzero_policy(net, search_key, root, recur, simulations, ~legal(states))
    after, rewards, over = step(rules, states, found.action)
    samples = planes, found.action_weights, rewards, over
    return where(over, new_games(rules, len(over)), after), key, samples


def moves_per_second(play: Callable, net: Net, states: States, seconds: float) -> float:
    """Of the whole batch. The first two moves, with the compiling, are not timed."""
    compiled, key = jax.jit(play, donate_argnums=1), jax.random.key(1)
    for _ in range(2):
        states, key, samples = jax.block_until_ready(compiled(net, states, key))
    moves, began = 0, time.perf_counter()
    while not moves or time.perf_counter() - began < seconds:
        earlier = samples
        states, key, samples = compiled(net, states, key)
        jax.block_until_ready(earlier)  # One move is always queued, so the device never waits.
        moves += 1
    jax.block_until_ready(samples)
    return moves / (time.perf_counter() - began)


def first_games(states: States, count: int) -> States:
    return jax.tree.map(lambda column: column[:count].copy(), states)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("--device", default="cuda", help="as torch names it")
    parser.add_argument("--blocks", type=int, default=6)
    parser.add_argument("--channels", type=int, default=128)
    parser.add_argument("--simulations", type=int, default=32)
    parser.add_argument("--batches", type=int, nargs="+", help="the numbers of games to try")
    parser.add_argument("--seconds", type=float, default=4, help="timed for each batch")
    parser.add_argument("--json", action="store_true", help="end with the figures as JSON")
    options = parser.parse_args()

    kind, _, index = options.device.partition(":")
    device = jax.devices(kind)[int(index or 0)]
    jax.config.update("jax_default_device", device)
    game, simulations = GAMES[options.game], options.simulations
    batches = sorted(options.batches or game.batches)
    net = untrained_net(game.rules, options.blocks, options.channels)
    states = jax.jit(partial(staggered_games, game, batches[-1]))()
    play, rates = partial(play_move, game.rules, simulations), {}
    print(
        f"mctx {mctx.__version__} in JAX {jax.__version__} on {device.device_kind}: "
        f"{options.blocks}x{options.channels} net, bfloat16, {simulations} simulations"
    )
    for batch in batches:
        try:
            moves = moves_per_second(play, net, first_games(states, batch), options.seconds)
        except jax.errors.JaxRuntimeError as error:
            if not (rates and "RESOURCE_EXHAUSTED" in str(error)):
                raise
            print(f"{batch:7,} games at once: out of memory")
            break
        rates[batch] = moves * batch * simulations
        print(f"{batch:7,} games at once: {rates[batch]:,.0f} simulations/s")
    if options.json:
        best = max(rates, key=rates.__getitem__)
        print(json.dumps({"batch": best, "rate": rates[best]}))


if __name__ == "__main__":
    main()
