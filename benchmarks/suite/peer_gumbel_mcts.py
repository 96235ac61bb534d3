"""The PUCT of gumbel-mcts, which takes its games as numba functions."""

import functools
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
import torch
from gumbel_mcts import PUCT
from numba import njit

from benchmarks.suite.games import SIMULATIONS, Board, Line
from benchmarks.suite.race import Done, Work

Judge = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]
"""From `Board.cells` and the movers to priors and values."""


@functools.cache
def logic(board: Board) -> SimpleNamespace:
    height, width, connect, gravity = board.height, board.width, board.connect, board.gravity
    actions = board.actions

    @njit
    def step(cells, action, player):
        cell = action
        while gravity and cell + width < height * width and cells[cell + width] == 0:
            cell += width
        cells[cell], cells[-1] = player, 1 + cell
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1)):
            run = 1
            for sign in (1, -1):
                row, column = cell // width + sign * down, cell % width + sign * across
                while 0 <= row < height and 0 <= column < width:
                    if cells[row * width + column] != player:
                        break
                    run, row, column = run + 1, row + sign * down, column + sign * across
            if run >= connect:
                return 1.0, player, True, cells
        for other in range(actions):
            if cells[other] == 0:
                return 0.0, 0, False, cells
        return 0.0, 0, True, cells

    @njit
    def legal(cells, player):
        return cells[:actions] == 0

    return SimpleNamespace(
        NUM_ACTIONS=actions,
        BOARD_SHAPE=(height * width + 1,),
        BOARD_DTYPE=np.uint8,
        MAX_MOVES=height * width,
        PLAYER_1=1,
        PLAYER_2=2,
        fast_step=step,
        get_valid_mask=legal,
    )


def trivial(board: Board, rows: int) -> Judge:
    torch.set_num_threads(1)
    priors, values = torch.full((rows, board.actions), 1 / board.actions), torch.zeros(rows)
    return lambda cells, movers: (priors[: len(cells)], values[: len(cells)])


def with_net(evaluator) -> Judge:
    """For one of pymcts's evaluators, on AlphaZero_Gomoku's planes."""

    def judge(cells, movers):
        cells, movers = cells.numpy(), movers.numpy()[:, None]
        planes = np.empty((len(cells), 4, 64), np.float32)
        planes[:, 0], planes[:, 1] = cells[:, :-1] == movers, cells[:, :-1] == 3 - movers
        planes[:, 2], planes[:, 3] = cells[:, -1:] == np.arange(1, 65), movers == 1
        logits, values = evaluator(np.ascontiguousarray(planes.reshape(-1, 4, 8, 8)[:, :, ::-1]))
        return torch.from_numpy(logits).softmax(1), torch.from_numpy(values)

    return judge


def searches(board: Board, lines: list[Line], judge: Judge) -> Work:
    """One batch, with a tree for each line."""
    count, cells = len(lines), board.cells(lines)
    movers, trees = [1 + len(line) % 2 for line in lines], list(range(count))
    search = PUCT(count, count * (SIMULATIONS + 2) + 1, logic(board), device="cpu")
    search.storage.prior_probs.fill(0)  # so that no round pays for the first touch of its memory

    def work(simulations: int = SIMULATIONS) -> Done:
        rows = []

        def forward_for_mcts(batch):
            rows.append(len(batch["boards"]))
            priors, values = judge(batch["boards"], batch["current_player"])
            return {"policy": priors, "value": values}

        search.reset()
        search.initialize_roots(trees, cells, movers)
        search.run_simulation_batch(
            SimpleNamespace(forward_for_mcts=forward_for_mcts), trees, simulations
        )
        return Done(float(search.get_all_root_visits().sum()), sum(rows))

    work(2)  # compiles
    return work
