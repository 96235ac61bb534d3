"""Writing a file whole beside other writers, and turning a user's bytes into text."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts._support.files import write_atomically
from pymcts._support.text import read_json, read_text

seeded = settings(max_examples=100, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "file"


def test_a_writer_that_is_overtaken_still_writes_its_own_file(tmp_path, monkeypatch):
    path, sync = tmp_path / "file", os.fsync

    def overtake(descriptor):
        monkeypatch.setattr(os, "fsync", sync)
        write_atomically(path, b"quick")
        assert path.read_bytes() == b"quick"

    monkeypatch.setattr(os, "fsync", overtake)
    write_atomically(path, b"slow and long")
    assert path.read_bytes() == b"slow and long"
    assert list(tmp_path.iterdir()) == [path]


def test_a_slow_writer_writes_once_however_often_it_is_overtaken(tmp_path, monkeypatch):
    path, sync, attempts = tmp_path / "file", os.fsync, []

    def overtake(descriptor):
        attempts.append(descriptor)
        assert len(attempts) == 1
        monkeypatch.setattr(os, "fsync", sync)
        write_atomically(path, b"quick")
        monkeypatch.setattr(os, "fsync", overtake)

    monkeypatch.setattr(os, "fsync", overtake)
    write_atomically(path, b"slow and long")
    assert path.read_bytes() == b"slow and long"


def test_many_writers_always_leave_a_whole_file(tmp_path):
    path, contents = tmp_path / "file", [bytes([n]) * 10_000 * n for n in range(1, 5)]

    def write_and_read(content):
        write_atomically(path, content)
        return path.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents * 10)) <= set(contents)
    assert list(tmp_path.iterdir()) == [path]


def test_the_next_write_clears_what_a_killed_writer_left(tmp_path):
    path = tmp_path / "model[1]"
    script = (
        "import os, pathlib, sys; from pymcts._support.files import write_atomically;"
        "os.fsync = os._exit; write_atomically(pathlib.Path(sys.argv[1]), b'lost')"
    )
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script, path], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    assert not path.exists()
    write_atomically(path, b"whole")
    assert list(tmp_path.iterdir()) == [path]


def test_a_written_file_has_the_usual_permissions(tmp_path):
    write_atomically(tmp_path / "ours", b"")
    (tmp_path / "plain").write_bytes(b"")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode


@seeded
@given(st.text().map("# {}".format), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_unicode_is_never_taken_for_a_code_page(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert read_text(path, 1) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["", "é", "São,1,2", "Œ 5 €", "1\xa0234;5", "# coding: latin-1 ñ"])
def test_a_short_file_is_not_misjudged(path, text, encoding):
    path.write_bytes(text.encode(encoding))
    assert read_text(path, 1) == text


def test_numbers_survive_any_code_page(path):
    path.write_bytes("東京、,35.7,139.7".encode("shift_jis"))
    assert read_text(path, 1).endswith(",35.7,139.7")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32-be", "cp1252"])
def test_json_as_editors_save_it(path, encoding):
    path.write_bytes(json.dumps({"é": [1]}, ensure_ascii=False).encode(encoding))
    assert read_json(path, 1) == {"é": [1]}
