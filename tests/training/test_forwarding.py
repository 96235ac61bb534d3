"""A process's side of a shared evaluator. tests/devices/ has it with real processes."""

import pickle

import numpy as np
import pytest
from training.own_game import write_nim

import pymcts
from pymcts.training.lanes.processes import Forwarded


class Channel:
    """Answers with zeros, and knows whether a reply is waiting to be read."""

    waiting = None

    def send_bytes(self, request):
        assert self.waiting is None
        self.waiting = len(pickle.loads(request).observations)

    def recv_bytes(self):
        rows, self.waiting = self.waiting, None
        return pickle.dumps((np.zeros((rows, 2), np.float32), np.zeros(rows, np.float32)))


@pytest.fixture
def channel(monkeypatch):
    monkeypatch.setattr(Forwarded, "pipe", Channel(), raising=False)
    return Forwarded.pipe


def play(folder, on_step):
    game = pymcts.make_game(write_nim(folder))
    step = game.next_state
    game.next_state = lambda *x: on_step() or step(*x)
    config, client = pymcts.SearchConfig(4, cache_mb=0), Forwarded(0, canonical=False)
    return pymcts.self_play(game, client, config, games=16, batch_size=8, seed=0)


def test_games_step_while_the_others_wait_for_their_reply(channel, tmp_path):
    overlapped = []
    play(tmp_path, lambda: overlapped.append(channel.waiting is not None))
    assert np.mean(overlapped) > 0.5


def test_the_reply_is_read_though_a_game_fails_meanwhile(channel, tmp_path):
    def fail():
        if channel.waiting:
            raise ValueError("the stones fell off the table")

    with pytest.raises(ValueError, match="fell off the table"):
        play(tmp_path, fail)
    assert channel.waiting is None
