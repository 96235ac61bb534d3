"""Observations as bytes, and replies that the engine reads in place."""

import weakref

import numpy as np
import pytest
from toys import Stub

import pymcts
from pymcts import SearchConfig, make_game, self_play
from pymcts.search.evaluators import NewReply


class Counting(pymcts.Game):
    """Two moves lead on, for 60 plies. From ply `late` on, one of them is seen as `odd`."""

    num_actions = 2
    observation_shape = (2,)

    def __init__(self, odd=0.5, late=50):
        self.odd, self.late = odd, late

    def initial_state(self):
        return 0, 0

    def next_state(self, state, action):
        return state[0] + 1, action

    def legal_actions(self, state):
        return [0, 1]

    def player(self, state):
        return state[0] % 2

    def is_terminal(self, state):
        return state[0] == 60

    def rewards(self, state):
        return [0, 0]

    def observe(self, state):
        ply, last = state
        return [195 + ply, self.odd if last and ply >= self.late else 0]


def played(game, accepts_bytes, **options):
    """The episodes' policies, and the number type of each batch."""
    stub, kinds = Stub(game), []

    def evaluate(observations):
        kinds.append(observations.dtype.name)
        return stub(np.float32(observations))

    evaluate.accepts_bytes = accepts_bytes
    config = SearchConfig(8, canonical=bool(game.symmetries))
    episodes = self_play(game, evaluate, config, games=6, batch_size=4, seed=0, **options)
    return [each.policies.tolist() for each in episodes], set(kinds)


@pytest.mark.parametrize("pipeline", [False, True])
def test_bytes_give_the_same_games_as_floats(pipeline):
    game = make_game("connect4")
    floats, narrow = (played(game, each, pipeline=pipeline, threads=2) for each in (False, True))
    assert floats[0] == narrow[0]
    assert (floats[1], narrow[1]) == ({"float32"}, {"uint8"})


@pytest.mark.parametrize("odd", [0.5, -1, 256, 1e-30, 2**23, 1e30])
def test_a_batch_arrives_as_floats_if_bytes_would_change_a_number(odd):
    floats, mixed = (played(Counting(odd), each) for each in (False, True))
    assert floats[0] == mixed[0]
    assert mixed[1] == {"uint8", "float32"}


def test_a_game_that_seldom_fits_bytes_is_not_tried_in_them():
    assert played(Counting(late=1), True)[1] == {"float32"}


def test_a_new_reply_is_kept_until_it_has_been_read_and_no_longer():
    game, held = make_game("connect4"), []
    stub = Stub(game)

    def lend(observations):
        assert sum(each() is not None for each in held) <= 3
        reply = NewReply(*map(np.float32, stub(observations)))
        held.append(weakref.ref(reply.logits))
        return reply

    options = {"games": 16, "batch_size": 4, "pipeline": True, "threads": 2, "seed": 0}
    lent, copied = (self_play(game, each, SearchConfig(8), **options) for each in (lend, stub))
    assert [each.policies.tolist() for each in lent] == [each.policies.tolist() for each in copied]
    assert not any(each() is not None for each in held)


def test_a_lent_reply_that_is_not_finite_is_refused_with_its_position():
    def lend(observations):
        rows = len(observations)
        return NewReply(np.zeros((rows, 7), np.float32), np.full(rows, np.nan, np.float32))

    with pytest.raises(pymcts.EvaluatorError, match=r"value that is NaN .* the root"):
        self_play(make_game("connect4"), lend, games=8, batch_size=4, pipeline=True)
