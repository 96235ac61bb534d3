"""mctx, with pgx's Connect Four. pgx has no Gomoku, so that is written here in JAX."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from pgx._src.games import connect_four  # the rules alone, without the slower Env around them

from benchmarks.suite.games import SIMULATIONS, Board, Line
from benchmarks.suite.race import Done, Work


class Stones(NamedTuple):
    own: jax.Array  # [height, width], the mover's
    other: jax.Array
    last: jax.Array
    """The cell of the last move, or -1."""
    lost: jax.Array


class Gomoku:
    """With the methods of pgx's games, each for one position."""

    def __init__(self, board: Board) -> None:
        self._board = board

    def step(self, state: Stones, action: jax.Array) -> Stones:
        reach = self._board.connect - 1
        row, column = jnp.divmod(action, self._board.width)
        own = state.own.at[row, column].set(True)
        near = jax.lax.dynamic_slice(jnp.pad(own, reach), (row, column), (2 * reach + 1,) * 2)
        lines = jnp.stack([near[reach], near[:, reach], near.diagonal(), near[::-1].diagonal()])
        runs = [lines[:, start : start + reach + 1].all(1) for start in range(reach + 1)]
        return Stones(state.other, own, action, jnp.stack(runs).any())

    def legal_action_mask(self, state: Stones) -> jax.Array:
        return ~(state.own | state.other).ravel()

    def is_terminal(self, state: Stones) -> jax.Array:
        return state.lost | (state.own | state.other).all()


def start(board: Board, lines: list[Line]):
    """The rules, the positions, and a test of whether the last move won."""
    cells, count = board.cells(lines).astype(np.int32), len(lines)
    movers = np.int32([len(line) % 2 for line in lines])
    if board.gravity:
        states = connect_four.GameState(movers, cells[:, :-1] - 1, np.full(count, -1, np.int32))
        return connect_four.Game(), states, lambda state: state.winner >= 0
    grid, seats = cells[:, :-1].reshape(count, board.height, board.width), movers[:, None, None]
    states = Stones(grid == 1 + seats, grid == 2 - seats, cells[:, -1] - 1, np.zeros(count, bool))
    return Gomoku(board), states, lambda state: state.lost


def trivial(board: Board, rows: int) -> Callable:
    return lambda states: (jnp.zeros((rows, board.actions)), jnp.zeros(rows))


def with_net(model) -> Callable:
    """AlphaZero_Gomoku's net in JAX, with its channels last."""
    weights = {name: each.numpy() for name, each in model.net.state_dict().items()}

    def convolve(name, x):
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
        return jax.nn.relu(x + weights[f"{name}.bias"])

    def linear(name, x):
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1) if x.ndim == 4 else x
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def judge(states: Stones):
        last = (states.last[:, None] == jnp.arange(64)).reshape(-1, 8, 8)
        first = (states.own | states.other).sum((1, 2), keepdims=True) % 2 == 0
        planes = [states.own, states.other, last, jnp.broadcast_to(first, last.shape)]
        x = jnp.stack(planes, 3)[:, ::-1].astype(jnp.float32)
        x = convolve("conv3", convolve("conv2", convolve("conv1", x)))
        hidden = jax.nn.relu(linear("val_fc1", convolve("val_conv1", x)))
        return linear("act_fc1", convolve("act_conv1", x)), jnp.tanh(linear("val_fc2", hidden))[
            :, 0
        ]

    return judge


def searches(board: Board, lines: list[Line], judge: Callable) -> Work:
    """One batch, with a tree for each line. mctx evaluates once in every simulation."""
    rules, roots, has_won = start(board, lines)
    legal, is_over = jax.vmap(rules.legal_action_mask), jax.vmap(rules.is_terminal)

    def recur(_, key, actions, before):
        states, was_over = jax.vmap(rules.step)(before, actions), is_over(before)
        logits, values = judge(states)
        over = was_over | is_over(states)
        output = mctx.RecurrentFnOutput(
            reward=(has_won(states) & ~was_over).astype(jnp.float32),
            discount=jnp.where(over, 0.0, -1.0),
            prior_logits=jnp.where(legal(states), logits, -1e9),
            value=jnp.where(over, 0.0, values),
        )
        return output, states

    def search(states):
        logits, values = judge(states)
        root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
        output = mctx.gumbel_muzero_policy(  # faster than muzero_policy on each of these games
            None, jax.random.key(0), root, recur, SIMULATIONS, invalid_actions=~legal(states)
        )
        return output.search_tree.summary().visit_counts.sum()

    compiled = jax.jit(search).lower(roots).compile()

    def work() -> Done:
        simulations = int(compiled(roots))
        return Done(simulations, simulations + len(lines))

    return work
