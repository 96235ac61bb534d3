"""On the CPU, several batches are drawn at once."""

import pytest
import torch
from training.tiny import are_equal, played, window_of

from pymcts import make_game
from pymcts.nn.devices import CPU, seeded
from pymcts.training import batches
from pymcts.training.batches import Batches

GAME = make_game("tictactoe")


def drawn(window, count, length=1):
    source = Batches(length, None, CPU)
    with seeded(0):
        source.begin(window, count)
        return [source.next(window, 4) for _ in range(count)]


@pytest.mark.parametrize("length", [1, 3])
def test_a_block_holds_the_batches_that_single_draws_give(monkeypatch, length):
    window = window_of(played(GAME))
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 3 * 4 * length * window.ring.unpacked_row_bytes)
    together = drawn(window, 7, length)
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 0)
    assert all(map(are_equal, together, drawn(window, 7, length)))
    assert [len(batch["values"]) for batch in together] == [4 * length] * 7


def test_a_net_may_add_a_weight_to_its_input_in_place():
    weight = torch.nn.Parameter(torch.zeros(()))
    for batch in drawn(window_of(played(GAME)), 3):
        batch["observations"].add_(weight).sum().backward()
    assert weight.grad == 3 * 4 * 18
