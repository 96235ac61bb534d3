"""Damaged and odd files give the right cities or a FileError, and nothing else."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymcts._support.text import read_text
from pymcts.errors import FileError
from pymcts.tsp import Problem, read_problem, read_tour

seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)

SAMPLES = [
    'Depots\n# today\nname,x,y\n"A, B",0.5,1\nC,"1,234.5",-2\nD,7,8e2\n',
    "lat;lon\n48,1;11,5\n52;13,4\n",
    "1 0 5\n2 3 4\n3 6 9\n",
    "NAME : a\nTYPE : TSP\nDIMENSION : 2\nEDGE_WEIGHT_TYPE : GEO\n"
    "NODE_COORD_SECTION\n1 0.5 1\n2 3 4\nEOF\n",
    "TYPE : TOUR\nDIMENSION : 3\nTOUR_SECTION\n1\n3\n2\n-1\nEOF\n",
]
CITIES = [
    [[0.5, 1], [1234.5, -2], [7, 800]],
    [[48.1, 11.5], [52, 13.4]],
    [[0, 5], [3, 4], [6, 9]],
    [[0.5, 1], [3, 4]],
]
SCRAPS = [
    *"\n\r\t\"',;|:=#. -0\u0663\xa0\x85\u2028\u0130",
    *["", "# ", "nan", "1e999", "9" * 40, "x", "y", "lat", "EOF", "_SECTION", "DIMENSION"],
]
BLANKS = ["", "NA", "?", "-"]


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 6))):
        start = draw(st.integers(0, len(text)))
        scrap = draw(st.sampled_from(SCRAPS) | st.text(max_size=3))
        text = text[:start] + scrap + text[start + draw(st.integers(0, 8)) :]
    return text.encode(draw(st.sampled_from(["utf-8", "utf-16"])))


@st.composite
def tables(draw):
    """A table's text, and its cities; or None for them, where a coordinate was blanked."""
    number = st.integers(-50, 50) | st.integers(-5000, 5000).map(lambda n: n / 4)
    cities = draw(st.lists(st.lists(number, min_size=2, max_size=2), min_size=3, max_size=5))
    delimiter = draw(st.sampled_from(",;\t|"))
    mark = draw(st.sampled_from("." if delimiter == "," else ".,"))
    rows = [[str(value).replace(".", mark) for value in city] for city in cities]
    layout = draw(st.sampled_from(["x y", "name x y", "x y name", "id x y"])).split()
    if blanked := draw(st.sampled_from([[], [0], [1], [0, 1]][: 3 if len(layout) == 2 else 4])):
        row, blank = draw(st.sampled_from(rows)), draw(st.sampled_from(BLANKS))
        for axis in blanked:
            row[axis] = blank
    name = draw(st.sampled_from(["Rome", "New York", "Stop 4"]))
    lines = [layout] if draw(st.booleans()) else []
    for index, (x, y) in enumerate(rows, draw(st.integers(0, 1))):
        lines.append([{"x": x, "y": y, "name": name, "id": str(index)}[key] for key in layout])
    return "\n".join(map(delimiter.join, lines)), None if blanked else cities


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "cities"


def test_the_samples_are_read_before_they_are_damaged(path):
    *instances, tour = SAMPLES
    for text, cities in zip(instances, CITIES, strict=True):
        path.write_text(text)
        assert read_problem(path).coordinates.tolist() == cities
    path.write_text(tour)
    assert read_tour(path, Problem([[0, 0]] * 3)).tolist() == [0, 2, 1]


@seeded
@given(st.sampled_from(range(len(CITIES))), st.data())
def test_harmless_changes_leave_the_cities_as_they_are(path, sample, data):
    ends = st.sampled_from(["\n", "\r\n", "\r", " \n", "\n\n", "\n# a remark\n"])
    text = "".join(line + data.draw(ends) for line in SAMPLES[sample].splitlines())
    path.write_bytes(text.encode(data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))))
    assert read_problem(path).coordinates.tolist() == CITIES[sample]


@seeded
@given(damaged() | st.binary(max_size=30))
def test_a_damaged_file_gives_only_cities_that_it_holds_or_an_error_that_names_it(path, content):
    path.write_bytes(content)
    try:
        cities = read_problem(path).coordinates.tolist()
    except FileError as error:
        assert re.fullmatch(rf"{re.escape(str(path))}(, line \d+:)? [^\n]+", str(error))  # noqa: PT017
        return
    # Each city needs a line of its own, and each coordinate's leading digits are in the file.
    lines = [ascii_digits(line) for line in re.split("[\r\n]", read_text(path, 1))]
    assert len(cities) <= len(list(filter(None, lines)))
    for value in (value for city in cities for value in city):
        assert ascii_digits(f"{value:.9e}".partition("e")[0]).rstrip("0")[:6] in " ".join(lines)


def ascii_digits(text):
    return "".join(str(int(each)) for each in text if each.isdecimal())


@seeded
@given(
    st.permutations([1, 2, 3]) | st.lists(st.integers(0, 4), max_size=4),
    st.sampled_from(["-1\nEOF\n", "-1", "EOF", ""]),
)
def test_a_tour_is_read_only_if_it_visits_each_city_once(path, numbers, end):
    path.write_text("TYPE : TOUR\nTOUR_SECTION\n" + "".join(f"{n}\n" for n in numbers) + end)
    problem = Problem([[0, 0]] * 3)
    if sorted(numbers) == [1, 2, 3]:
        assert read_tour(path, problem).tolist() == [number - 1 for number in numbers]
    else:
        with pytest.raises(FileError, match=r"is repeated, or is no city|ends without city"):
            read_tour(path, problem)


@seeded
@given(tables())
def test_no_city_is_lost_or_misread(path, table):
    text, cities = table
    path.write_text(text)
    try:
        assert read_problem(path).coordinates.tolist() == cities
    except FileError as error:
        assert cities is None or is_ambiguous(text, cities), error  # noqa: PT017


def is_ambiguous(text, cities):
    """Whether the table begins like pandas' header, or has a distance matrix's zero diagonal."""
    like_pandas = re.match(r"0\W1(\W2)?\n", text)
    return like_pandas or (len(cities) == 3 and cities[1][0] == cities[2][1] == 0)
