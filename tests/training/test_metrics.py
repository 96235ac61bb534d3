"""metrics.csv after a kill, and after a visit to a spreadsheet."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts.runs import metrics
from pymcts.runs.metrics import MetricsFile, read_metrics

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
    assert read_metrics(path) == ROWS
    MetricsFile(path, keep_through=2).append(THIRD)
    assert read_metrics(path) == [*ROWS, THIRD]


@pytest.mark.parametrize("negative", ["(0.25)", "0.25-"])
def test_a_whole_column_of_accountants_negatives_is_not_dropped_in_silence(path, negative, caplog):
    path.write_text(f"iteration,gain,version\n1,{negative},1\n")
    assert read_metrics(path) == [{"iteration": 1}]
    assert f"without '{negative}' under 'gain'" in caplog.text


def test_notes_stay_in_their_rows_as_columns_join(path):
    path.write_text(
        'iteration;loss;version;notes\n2;0,5;1;;aside\n1;1,5;1;"für, ""A""\nB"', "cp1252"
    )
    MetricsFile(path, keep_through=2).append({"iteration": 3, "score": 1})
    assert path.read_text("utf-8") == (
        'iteration,loss,score,version,notes\n1,1.5,,1,"für, ""A""\nB"\n2,0.5,,1,,aside\n3,,1,1,\n'
    )
    assert list(path.parent.iterdir()) == [path]


def test_a_figure_that_is_no_number_is_left_out_with_a_warning(path, caplog):
    path.write_text(TEXT.replace("0.55", "#DIV/0!"))
    assert read_metrics(path) == [ROWS[0], {"iteration": 2, "games": 2400}]
    assert "without '#DIV/0!' under 'loss'" in caplog.text


def test_an_edit_during_the_run_is_kept(path):
    file = MetricsFile(path, keep_through=0)
    file.append({"iteration": 1, "loss": 0.5})
    path.write_text("notes;iteration;loss;version\ngood;1;0,5;1")
    file.append({"iteration": 2, "loss": 0.25})
    assert path.read_text() == "notes,iteration,loss,version\ngood,1,0.5,1\n,2,0.25,1\n"


@pytest.mark.parametrize(
    "text",
    [SAVED["title"], SAVED["averages"], TEXT + "3,1,1,1,a note\n", TEXT + '3,"open\n', "PK\3\4\0"],
)
def test_what_cannot_be_carried_on_is_kept_aside(path, caplog, text):
    for number in (1, 2):
        path.write_text(text)
        MetricsFile(path, keep_through=2).append(THIRD)
        assert read_metrics(path)[-1] == THIRD
        assert path.with_name(f"metrics.{number}.csv").read_text() == text
        assert f"metrics.{number}.csv" in caplog.text


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(
    st.integers(0, len(TEXT)),
    st.binary(max_size=4) | st.text('",;\n\r9e', max_size=6).map(str.encode),
)
def test_no_damage_blocks_a_resume(tmp_path_factory, place, scrap):
    path = tmp_path_factory.mktemp("run") / "metrics.csv"
    path.write_bytes(TEXT[:place].encode() + scrap + TEXT[place:].encode())
    MetricsFile(path, keep_through=2).append(THIRD)
    assert read_metrics(path)[-1] == THIRD


@pytest.mark.parametrize("torn", ["1", "12,36", "12,3600,0.2", "12,3600,0.25,", "\0\0\0"])
def test_a_line_torn_by_a_kill_is_dropped(path, caplog, torn):
    path.write_text(TEXT + torn)
    assert read_metrics(path) == ROWS
    MetricsFile(path, keep_through=11)
    assert path.read_text() == TEXT
    assert not caplog.text


def test_only_a_new_column_rewrites_the_file(path, monkeypatch):
    write, rewrites = metrics.write_atomically, []
    monkeypatch.setattr(metrics, "write_atomically", lambda *call: rewrites.append(write(*call)))
    rows = [{"iteration": n} | ({"score": 1} if n % 5 == 0 else {}) for n in range(1, 21)]
    file = MetricsFile(path, keep_through=0)
    for row in rows:
        file.append(row)
    assert read_metrics(path) == rows
    assert len(rewrites) == 2
