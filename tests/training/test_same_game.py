"""Workers and resumed runs play the game that the user gave, or refuse."""

import sys

import pytest
from toys import Nim
from training.own_game import EXACT, write_nim
from training.tiny import flip_a_bit, run, same_samples, samples

from pymcts import GameError, make_game

APART = EXACT | {"workers.processes": 2, "self_play.games": 1}


class Misere(Nim):
    def __init__(self, last_loses):
        super().__init__()
        self.sign = -1 if last_loses else 1

    def rewards(self, state):
        return [self.sign * reward for reward in super().rewards(state)]


@pytest.fixture
def nim(tmp_path):
    return make_game(write_nim(tmp_path))


def test_workers_play_the_game_as_it_was_changed_and_not_as_its_file_is_now(nim, tmp_path):
    type(nim).value_range, nim.discount, rewards = (-3, 3), 0.9, nim.rewards
    nim.rewards = lambda state: [3 * reward for reward in rewards(state)]
    (tmp_path / "nim.py").write_text("an edit under way")
    settings = APART | {"data.search_value_weight": 0}
    run(tmp_path / "apart", 1, settings, nim)
    run(tmp_path / "here", 1, settings | {"workers.processes": 1}, nim)
    assert same_samples(tmp_path / "apart", tmp_path / "here", 1)
    assert samples(tmp_path / "apart", 1)["values"][-2:, 0].tolist() == pytest.approx([-2.7, 3])


def test_a_worker_refuses_a_change_that_did_not_reach_it(nim, tmp_path):
    sys.modules[type(nim).__module__].STONES = 7
    with pytest.raises(GameError, match=r"a worker's copy .* other rules.*processes = 1"):
        run(tmp_path / "run", 1, APART, nim)
    assert not (tmp_path / "run/replay").exists()


def test_a_change_during_the_run_is_refused_if_the_workers_would_miss_it(nim, tmp_path):
    with pytest.raises(GameError, match=r"has changed since .* discount is 0\.5"):
        run(tmp_path / "run", 2, APART, nim, on_iteration=lambda _: vars(nim).update(discount=0.5))


def test_a_run_refuses_other_rules_and_goes_on_with_its_own(tmp_path):
    run(tmp_path, 1, game=Misere(False))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(ValueError, match=r"other rules: now rewards gives .* as init"):
        run(tmp_path, 2, game=Misere(True))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    assert len(run(tmp_path, 2, game=Misere(False))) == 2


def test_an_edited_file_resumes_unless_its_rules_have_changed(tmp_path):
    name, file = write_nim(tmp_path), tmp_path / "nim.py"
    run(tmp_path / "run", 1, game=name)
    file.write_text(file.read_text().replace("[0, 1][: state[0]]", "range(min(2, state[0]))"))
    assert len(run(tmp_path / "run", 2, game=name)) == 2
    file.write_text(file.read_text().replace("min(2,", "min(1,"))
    with pytest.raises(ValueError, match="legal_actions gives another answer"):
        run(tmp_path / "run", 3, game=name)


def test_the_rules_may_change_until_the_first_games_are_played(tmp_path):
    run(tmp_path, 0, game=Misere(False))
    run(tmp_path, 1, game=Misere(True))
    assert len(run(tmp_path, 2, game=Misere(True))) == 2


@pytest.mark.parametrize("damaged", [False, True])
def test_a_run_without_a_record_resumes_and_gets_one(tmp_path, caplog, damaged):
    run(tmp_path, 1, game=Misere(False))
    record = tmp_path / "rules.safetensors"
    flip_a_bit(record) if damaged else record.unlink()
    assert len(run(tmp_path, 2, game=Misere(False))) == 2
    assert ("rules.safetensors is damaged" in caplog.text) == damaged
    with pytest.raises(ValueError, match="other rules"):
        run(tmp_path, 3, game=Misere(True))


def test_init_takes_no_samples_of_a_game_with_other_rules(tmp_path, caplog):
    run(tmp_path / "old", 1, game=Misere(False))
    (row,) = run(tmp_path / "new", 1, game=Misere(True), init=tmp_path / "old")
    assert row["window"] == row["new_samples"]
    assert "but not its samples: now rewards gives" in caplog.text


def test_init_goes_by_the_name_of_a_run_without_a_record_and_says_so(tmp_path, caplog):
    run(old := tmp_path / "old", 1, game=Misere(False))
    (old / "rules.safetensors").unlink()
    (row,) = run(tmp_path / "same", 1, game=Misere(False), init=old)
    assert row["window"] > row["new_samples"]
    assert "has no record of its rules" in caplog.text
    (row,) = run(tmp_path / "other", 1, game=Nim(), init=old)
    assert row["window"] == row["new_samples"]
    assert "the game is Nim, not Misere" in caplog.text
