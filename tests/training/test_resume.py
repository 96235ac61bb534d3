"""Nothing is lost."""

import errno
import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from training.tiny import command, flip_a_bit, run, same_weights

from pymcts.errors import FileError
from pymcts.runs.metrics import read_metrics
from pymcts.runs.run import Run
from pymcts.training.folder import TrainingFolder
from pymcts.training.learner import DivergenceError

STATEFUL = {
    "net.dropout": 0.2,
    "data.window_samples": 70,
    "optimizer.clip_quantile": 0.5,
    "evaluation.every": 2,
    "evaluation.reference": 1,
}


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    run(out := tmp_path_factory.mktemp("straight"), 4, STATEFUL)
    return out


@pytest.fixture
def copied(straight, tmp_path):
    return shutil.copytree(straight, tmp_path / "run")


def untimed(out):
    rows = read_metrics(out / "metrics.csv")
    return [{name: value for name, value in row.items() if "second" not in name} for row in rows]


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.002)


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"optimizer.name": "sgd", "optimizer.schedule": "halving", "optimizer.halving_period": 2},
        {"evaluation.gate": 0.6, "workers.overlap": True, "data.merge": "latest"},
        {"workers.overlap": 3, "threads": 2, "log.checkpoint_every": 3},
        {"optimizer.average": 0.9, "evaluation.gate": 0.6},
    ],
)
def test_two_iterations_and_two_resumed_equal_four(tmp_path, extra):
    run(tmp_path / "whole", 4, STATEFUL | extra)
    run(tmp_path / "halves", 2, STATEFUL | extra)
    run(tmp_path / "halves", 4)
    whole, halves = (tmp_path / n / "checkpoints/000004.safetensors" for n in ("whole", "halves"))
    assert same_weights(whole, halves)
    assert untimed(tmp_path / "whole") == untimed(tmp_path / "halves")


@pytest.mark.slow
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, monkeypatch, caplog):
    settings, writes, sync = STATEFUL | {"self_play.games": 2, "evaluation.every": 9}, [], os.fsync
    monkeypatch.setattr(os, "fsync", writes.append)
    run(tmp_path / "whole", 2, settings)
    for failing in range(len(writes)):
        countdown = iter(range(failing, -99, -1))

        def fill_up(file, countdown=countdown):
            if next(countdown) == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync(file)

        monkeypatch.setattr(os, "fsync", fill_up)
        caplog.clear()
        try:
            run(out := tmp_path / str(failing), 2, settings)
            said = caplog.text  # A log never ends a run, and its rows are written later.
        except FileError as error:
            said = str(error)
        assert "No space left" in said
        run(out, 2, settings)
        assert same_weights(out, tmp_path / "whole")
        assert untimed(out) == untimed(tmp_path / "whole")


@pytest.mark.slow
def test_ten_sigkills_change_nothing(tmp_path):
    draw, total, out = random.Random(0), 120, tmp_path / "killed"
    run(tmp_path / "whole", total, STATEFUL)
    folder = TrainingFolder(out)
    for _ in range(10):
        reached = max(folder.checkpoints.iterations(), default=-1)
        with subprocess.Popen(command(out, total, STATEFUL)) as process:
            while max(folder.checkpoints.iterations(), default=-1) == reached:
                assert process.poll() is None
                time.sleep(0.002)
            time.sleep(draw.uniform(0, 0.25))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    run(out, total, STATEFUL)
    assert same_weights(out, tmp_path / "whole")
    assert untimed(out) == untimed(tmp_path / "whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_at_once_and_finished_self_play_is_reused(straight, tmp_path, number):
    def interrupt(status):
        if (status.iteration, status.phase) == (4, "training") and status.phase_done:
            signal.raise_signal(number)

    handler = signal.getsignal(number)
    assert len(run(tmp_path, 4, STATEFUL, on_status=interrupt)) == 3
    assert signal.getsignal(number) is handler
    phases = set()
    run(tmp_path, 4, on_status=lambda status: phases.add(status.phase))
    assert phases == {"training", "reference match"}
    assert same_weights(tmp_path, straight)


@pytest.mark.slow
def test_sigterm_ends_an_endless_search_with_status_0(tmp_path):
    endless = {"search.simulations": 10**9, "self_play.games": 1}
    with subprocess.Popen(command(tmp_path, 1, endless, game="connect4")) as process:
        try:
            wait_for(tmp_path / "model.safetensors", process)
            with pytest.raises(FileError, match="another trainer is using"):
                run(tmp_path, game="connect4")
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_signal_between_checkpoints_saves_the_last_finished_iteration(straight, tmp_path):
    def interrupt(status):
        if (status.iteration, status.phase) == (4, "training") and status.phase_done:
            signal.raise_signal(signal.SIGINT)

    run(tmp_path, 4, STATEFUL | {"log.checkpoint_every": 10}, on_status=interrupt)
    assert TrainingFolder(tmp_path).checkpoints.iterations() == [0, 2, 3]  # 2 scored best.
    run(tmp_path, 4)
    assert same_weights(tmp_path, straight)


def test_a_stop_file_ends_the_run_after_the_iteration(tmp_path):
    rows = run(tmp_path, 9, on_status=lambda _: (tmp_path / "stop").touch())
    assert len(rows) == 1
    assert len(run(tmp_path, 2)) == 2


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(straight, copied, caplog):
    flip_a_bit(copied / "checkpoints/000004.safetensors")
    (copied / "checkpoints/000003.safetensors").write_bytes(b"")
    run(copied, 4)
    assert "000004.safetensors is damaged" in caplog.text
    assert "000003.safetensors is damaged" in caplog.text
    assert same_weights(copied, straight)
    assert untimed(copied) == untimed(straight)


def test_a_run_with_no_whole_checkpoint_is_not_overwritten(straight, copied):
    for path in (copied / "checkpoints").iterdir():
        flip_a_bit(path)
    with pytest.raises(FileError, match="no earlier checkpoint"):
        run(copied, 5)
    shutil.rmtree(copied / "checkpoints")
    with pytest.raises(FileError, match="without checkpoints"):
        run(copied, 5)
    assert same_weights(copied, straight)


def test_damaged_replay_is_named_and_left_out(copied, caplog):
    flip_a_bit(copied / "replay/000004.safetensors")
    assert len(run(copied, 5)) == 5
    assert "replay/000004.safetensors is damaged" in caplog.text


def test_a_newer_checkpoint_is_refused_rather_than_skipped(copied, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pymcts.nn.storage.tensors.VERSION", 2)
        TrainingFolder(copied).checkpoints.save(5, {}, {})
    with pytest.raises(FileError, match=r"000005.safetensors has format version 2"):
        run(copied, 6)


def test_a_checkpoint_that_only_half_fits_the_disk_harms_no_earlier_one(straight, copied):
    resource = pytest.importorskip("resource")
    limits, newest = resource.getrlimit(resource.RLIMIT_FSIZE), "checkpoints/000004.safetensors"
    resource.setrlimit(resource.RLIMIT_FSIZE, ((copied / newest).stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(FileError, match=r"cannot write .*checkpoints.000005"):
            run(copied, 5, STATEFUL | {"self_play.games": 1})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    before, after = (
        {path.name: path.read_bytes() for path in (out / "checkpoints").iterdir()}
        for out in (straight, copied)
    )
    assert after == before
    assert same_weights(copied, straight)
    assert len(run(copied, 5)) == 5


def test_a_users_copy_among_the_checkpoints_is_left_alone(copied, caplog):
    for name in ("1", "99"):
        shutil.copy(copied / "model.safetensors", copied / f"checkpoints/{name}.safetensors")
    assert len(run(copied, 5)) == 5
    assert (copied / "checkpoints/1.safetensors").exists()
    assert not caplog.text


def test_pruning_spares_the_best_and_the_replay_of_recent_checkpoints(tmp_path):
    settings = {"log.keep_checkpoints": 2, "data.window_iterations": 2, "evaluation.every": 4}
    run(tmp_path, 7, settings)
    folder = TrainingFolder(tmp_path)
    assert folder.checkpoints.iterations() == [4, 6, 7]
    assert folder.replay.iterations() == [5, 6, 7]


def test_divergence_keeps_the_last_good_weights(straight, copied):
    with pytest.raises(DivergenceError):
        run(copied, 5, {"optimizer.rate": 1e20})
    assert same_weights(copied, straight)
    assert len(run(copied, 5, {"optimizer.rate": 1e-3})) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"game": "connect4"}, "is for tictactoe, not connect4"),
        ({"settings": {"evaluation.reference": 2}}, "reference = 1, which cannot become 2"),
        ({"seed": 5}, "seed = 0, which cannot become 5"),
        ({"settings": STATEFUL | {"net.channels": 9}}, "net.channels = 8"),
        ({"settings": STATEFUL | {"symmetry.mode": "add"}}, "slap = None, not add"),
    ],
)
def test_a_change_that_the_run_cannot_take_is_refused(straight, copied, options, message):
    with pytest.raises((FileError, ValueError), match=message):
        run(copied, 5, **{"settings": STATEFUL} | options)
    assert (copied / "config.toml").read_text() == (straight / "config.toml").read_text()


def test_the_lock_ends_with_its_trainer(tmp_path):
    with Run(TrainingFolder(tmp_path)), pytest.raises(FileError, match="another trainer"):
        run(tmp_path)
    assert len(run(tmp_path)) == 1
