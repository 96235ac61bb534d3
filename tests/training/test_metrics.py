"""The run's log and metrics.csv after a kill, and after a visit to a spreadsheet."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts.errors import FileError
from pymcts.runs import sheet_writer
from pymcts.runs.history import History
from pymcts.runs.metrics import MetricsFile, MetricsFollower, read_metrics, run_metrics

HEADER = "iteration,games,loss,version\n"
BODY = "1,1200,2.125,1\n2,2400,0.55,1\n"
TEXT = HEADER + BODY
ROWS = [
    {"iteration": 1, "games": 1200, "loss": 2.125},
    {"iteration": 2, "games": 2400, "loss": 0.55},
]
THIRD = {"iteration": 3, "games": 3600, "loss": 0.25}
GERMAN = TEXT.replace(",", ";").replace(".", ",")

SAVED = {
    "sorted": HEADER + "2,2400,0.55,1\n1,1200,2.125,1",
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": GERMAN,
    "German thousands": GERMAN.replace("1200", "1.200"),
    "quoted decimal commas": TEXT.replace("2.125", '"2,125"').replace("0.55", '"0,55"'),
    "quoted thousands": TEXT.replace("1200", '"1,200"'),
    "tabs": TEXT.replace(",", "\t"),
    "percent": TEXT.replace("0.55", "55%"),
    "capitals": TEXT.title(),
    "title": "My run,,,\n,,,\n" + TEXT,
    "averages": TEXT + "mean,1800,1.3375,\n",
    "no version": "iteration,games,loss\n1,1200,2.125\n2,2400,0.55",
    "version filled down": TEXT.replace("0.55,1", "0.55,2"),
    "moved columns": "loss,version,games,iteration\n2.125,1,1200,1\n0.55,1,2400,2\n",
    "pandas' index": f",{HEADER}0,1,1200,2.125,1\n1,2,2400,0.55,1\n",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metrics.csv"


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_saved_copy_reads_the_same_and_resumes(path, form, encoding):
    path.write_text(SAVED[form], encoding, newline="\r\n")
    saved = path.read_bytes()
    assert run_metrics(path) == ROWS
    MetricsFile(path, keep_through=2).append(THIRD)
    assert run_metrics(path) == [*ROWS, THIRD]
    assert path.read_bytes().startswith(saved)
    assert read_metrics(path) == ([*ROWS, THIRD] if encoding == "utf-8" else ROWS)


@pytest.mark.parametrize("negative", ["(0.25)", "0.25-"])
def test_a_whole_column_of_accountants_negatives_is_not_dropped_in_silence(path, negative, caplog):
    path.write_text(f"iteration,gain,version\n1,{negative},1\n")
    assert read_metrics(path) == [{"iteration": 1}]
    assert f"without '{negative}' under 'gain'" in caplog.text


def test_an_edited_file_gets_no_new_column_until_it_is_renamed(path, caplog):
    saved = 'iteration;loss;version;notes\n2;0,5;1;;aside\n1;1,5;1;"für, ""A""\nB"'.encode("cp1252")
    path.write_bytes(saved)
    file = MetricsFile(path, keep_through=2)
    for iteration in (3, 4):
        file.append({"iteration": iteration, "loss": 0.25, "score": 1})
    assert path.read_bytes() == saved + b"\n3;0,25;1;\n4;0,25;1;\n"
    assert caplog.text.count("gets no new column such as 'score'") == 1
    path.rename(path.with_name("mine.csv"))
    file.append({"iteration": 5})
    assert [row.get("score") for row in read_metrics(path)] == [None, None, 1, 1, None]


def test_a_figure_that_is_no_number_is_left_out_with_a_warning(path, caplog):
    path.write_text(TEXT.replace("0.55", "#DIV/0!"))
    assert read_metrics(path) == [ROWS[0], {"iteration": 2, "games": 2400}]
    assert "without '#DIV/0!' under 'loss'" in caplog.text


@pytest.mark.parametrize(
    ("edited", "added"),
    [
        ("notes;iteration;loss;version\ngood;1;0,5;1", "\n;2;0,25;1\n"),
        ("iteration,loss,version\n1,0.4,1\n", "2,0.25,1\n"),
        ("iteration,loss,version\n1,0.5,1,a note\n", "2,0.25,1\n"),
        ('iteration,loss,version\n1,"open\n2,3\n', ""),
        ("PK\3\4\0", ""),
    ],
)
def test_an_edit_during_the_run_is_kept_and_changes_no_figure_of_the_run(path, edited, added):
    rows = [{"iteration": 1, "loss": 0.5}, {"iteration": 2, "loss": 0.25}]
    file = MetricsFile(path, keep_through=0)
    file.append(rows[0])
    path.write_text(edited)
    file.append(rows[1])
    MetricsFile(path, keep_through=2)
    assert path.read_text() == edited + added
    assert run_metrics(path) == rows


def test_rows_past_the_checkpoint_stay_in_an_edited_file_and_are_not_doubled(path):
    path.write_text(text := TEXT + "3,1,1,1,a note\n")
    file = MetricsFile(path, keep_through=2)
    file.append(THIRD)
    file.append({"iteration": 4})
    assert path.read_text() == text + "4,,,1\n"
    assert run_metrics(path) == [*ROWS, THIRD, {"iteration": 4}]


def test_the_waiting_rows_of_release_0_2_join_the_run(path):
    path.write_text(TEXT)
    path.with_name("metrics.waiting.csv").write_text(HEADER + "3,3600,0.25,1\n")
    assert run_metrics(path) == [*ROWS, THIRD]
    MetricsFile(path, keep_through=3)
    assert read_metrics(path) == [*ROWS, THIRD]


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(
    st.integers(0, len(TEXT)),
    st.binary(max_size=4) | st.text('",;\n\r9e', max_size=6).map(str.encode),
)
def test_no_damage_blocks_a_resume(tmp_path_factory, place, scrap):
    path = tmp_path_factory.mktemp("run") / "metrics.csv"
    path.write_bytes(TEXT[:place].encode() + scrap + TEXT[place:].encode())
    MetricsFile(path, keep_through=2).append(THIRD)
    assert run_metrics(path)[-1] == THIRD


@pytest.mark.parametrize("cut", [1, 9, 30])
def test_a_kill_in_the_logs_last_line_loses_only_that_row(path, caplog, cut):
    file, log = MetricsFile(path, keep_through=0), History(path.parent).path
    for row in (*ROWS, THIRD):
        file.append(row)
    log.write_bytes(log.read_bytes()[:-cut])
    path.write_text(TEXT)  # The copy is written after the log.
    assert run_metrics(path) == ROWS
    MetricsFile(path, keep_through=2).append(THIRD)
    assert run_metrics(path) == read_metrics(path) == [*ROWS, THIRD]
    assert not caplog.text


def test_a_damaged_line_of_the_log_is_named_and_a_newer_log_is_refused(path, caplog):
    (log := History(path.parent).path).write_text('{"version":1}\n[]\n{"iteration":2}\n')
    assert run_metrics(path) == [{"iteration": 2}]
    assert "without the damaged line b'[]'" in caplog.text
    log.write_text(newer := '{"version":2}\n{"iteration":2}\n')
    with pytest.raises(FileError, match=r"history.jsonl has format version 2"):
        MetricsFile(path, keep_through=0)
    assert log.read_text() == newer


def test_a_follower_parses_each_line_once_and_notices_a_resume(path, monkeypatch):
    file, follower = MetricsFile(path, keep_through=0), MetricsFollower(path)
    parsed, parse = [], follower._history.parse
    monkeypatch.setattr(follower._history, "parse", lambda x: parsed.append(x) or parse(x))
    for count, row in enumerate(ROWS, 1):
        file.append(row)
        assert follower.has_changed
        assert (follower.rows(), follower.has_changed) == (ROWS[:count], False)
    assert len(parsed) == 2
    MetricsFile(path, keep_through=1)
    assert (follower.has_changed, follower.rows()) == (True, ROWS[:1])


@pytest.mark.parametrize("torn", ["1", "12,36", "12,3600,0.2", "12,3600,0.25,", "\0\0\0"])
@pytest.mark.parametrize("has_log", [False, True])
def test_a_line_torn_by_a_kill_is_dropped(path, caplog, torn, has_log):
    if has_log:
        History(path.parent).replace([*ROWS, THIRD | {"iteration": 12}])
    path.write_text(TEXT + torn)
    assert read_metrics(path) == ROWS
    MetricsFile(path, keep_through=11)
    assert path.read_text() == TEXT
    assert not caplog.text


def test_only_a_new_column_rewrites_the_file(path, monkeypatch):
    write, rewrites = sheet_writer.write_atomically, []
    monkeypatch.setattr(
        sheet_writer, "write_atomically", lambda *call: rewrites.append(write(*call))
    )
    rows = [{"iteration": n} | ({"score": 1} if n % 5 == 0 else {}) for n in range(1, 21)]
    file = MetricsFile(path, keep_through=0)
    for row in rows:
        file.append(row)
    assert read_metrics(path) == rows
    assert len(rewrites) == 2
