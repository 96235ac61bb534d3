import itertools
import weakref

import numpy as np
import pytest

import pymcts
from pymcts.errors import AuditError
from pymcts.search.windows import WindowAudit, training_windows


def play(games, first_game=0):
    game, config = pymcts.make_game("tictactoe"), pymcts.SearchConfig(simulations=4)
    return pymcts.self_play(
        game, pymcts.Uniform(), config, games=games, first_game=first_game, seed=0
    )


@pytest.fixture(scope="module")
def episodes():
    return play(12)


@pytest.mark.parametrize(("length", "batch_size"), [(2, 1), (4, 3), (6, 5), (40, 20)])
def test_every_pair_of_consecutive_steps_lies_in_one_window(episodes, length, batch_size):
    windows = list(training_windows(episodes, length, batch_size, audit=True))
    pairs = []
    for window in windows:
        assert window.observations.shape == (length, batch_size, 2, 3, 3)
        assert np.array_equal(window.starts, window.valid & (window.plies == 0))
        for t, b in np.argwhere(window.valid[1:] & ~window.starts[1:]):
            episode, step = episodes[window.episodes[t, b]], window.steps[t, b]
            assert np.array_equal(window.policies[t : t + 2, b], episode.policies[step : step + 2])
            assert window.actions[t, b] == episode.actions[step]
            pairs.append((episode.id, step))
    assert sorted(pairs) == [(e.id, step) for e in episodes for step in range(len(e.plies) - 1)]
    for before, after in itertools.pairwise(windows):
        assert np.array_equal(before.observations[-1], after.observations[0])


def test_an_endless_stream_is_cut_and_audited_in_bounded_memory():
    alive = weakref.WeakSet()

    def stream():
        for first in itertools.count(step=4):
            for episode in play(4, first):
                alive.add(episode)
                yield episode

    for window in itertools.islice(training_windows(stream(), 6, 3, audit=True), 100):
        assert window.valid.all()
        assert len(alive) <= 12


def test_no_episodes_give_no_windows_and_bad_arguments_are_refused_at_once():
    assert list(training_windows([], 4, 2, audit=True)) == []
    with pytest.raises(ValueError, match="length"):
        training_windows([], 1, 2)
    with pytest.raises(TypeError, match="Episodes, not int"):
        next(training_windows([1], 2, 2))


def bump(name, window, row):
    def plant(windows):
        array = getattr(windows[window], name)
        array[row, 0] = ~array[row, 0] if array.dtype == bool else array[row, 0] + 1

    return plant


@pytest.mark.parametrize(
    ("complaint", "plant"),
    [
        ("does not overlap", lambda windows: windows.pop(1)),
        ("does not overlap", lambda windows: windows.insert(1, windows[0])),
        ("lost steps", lambda windows: windows.pop()),
        ("does not follow", bump("steps", 0, 2)),
        ("does not restart", bump("steps", 0, 0)),
        ("wrong mark", bump("starts", 0, 0)),
        ("not played", bump("actions", 1, 1)),
        ("observations of another step", bump("observations", 1, 1)),
        ("begins it twice", lambda windows: windows[0].episodes.fill(0)),
    ],
)
def test_the_audit_catches_a_planted_fault(episodes, complaint, plant):
    windows, audit = list(training_windows(episodes, 4, 3)), WindowAudit()
    for episode in episodes:
        audit.admit(episode)
    plant(windows)
    with pytest.raises(AuditError, match=complaint):
        list(audit.checked(windows))
