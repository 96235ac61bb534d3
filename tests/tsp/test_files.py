"""Reading instances as people save them, and measuring tours."""

import csv

import numpy as np
import pytest

from pymcts.errors import FileError
from pymcts.tsp import Problem, read_problem, read_tour, write_tour
from pymcts.tsp.problem import on_plane

POINTS = [[0.5, 1.25], [30.0, -2.0], [1234.5, 40.75], [7.0, 8.0]]
CSV = "0.5,1.25\n30,-2\n1234.5,40.75\n7,8\n"
NAMED = "A,0.5,1.25\nNew York,30,-2\nC 3,1234.5,40.75\nD,7,8\n"
CITIES = "1 0.5 1.25\n2 30 -2\n3 1234.5 40.75\n4 7 8\n"
TSPLIB = f"""NAME : four
TYPE : TSP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
{CITIES}EOF
"""
GERMAN = CSV.replace(",", ";").replace(".", ",")

SAME = {
    "plain": CSV,
    "header": "x,y\n" + CSV,
    "swapped header": "Y (km),X (km)\n1.25,0.5\n-2,30\n40.75,1234.5\n8,7\n",
    "title": "Depots, 2024\n\nname,x,y\n" + NAMED,
    "title without header": "My depots\n" + CSV,
    "title padded by a spreadsheet": "My depots,\n" + CSV,
    "padded title in a comment": "# My depots,,\n" + NAMED,
    "padded title set apart": "My depots,,\n,,\n" + NAMED,
    "count": "4\n" + CSV,
    "comment": "# x y\n" + CSV,
    "header in a comment": "# saved today\n# y x\n1.25 0.5\n-2 30\n40.75 1234.5\n8 7\n",
    "comment that mentions the axes": "# for each city: y x\n" + CITIES,
    "title that mentions the axes": "X and Y coordinates\n" + CITIES,
    "title like a header": "Depots: lat, lon\nname,x,y\n" + NAMED,
    "repeated header": "x,y\n" + CSV.replace("7,8", "x,y\n7,8"),
    "title with a number": "Top 4 cities\n" + CSV.replace(",", " "),
    "numbers inside names": "name,x,y,a,b,c\n"
    + "".join(f"Stop 1 of 20 north,{row},a,b,c\n" for row in CSV.split()),
    "decimal commas around text": "".join(
        f"{x:.2f};a;b;{y:.2f}\n".replace(".", ",") for x, y in POINTS
    ),
    "names": NAMED,
    "quoted names": NAMED.replace("New York", '"York,\n""New"""'),
    "numbered": CITIES,
    "further columns": "id,x,y,demand\n9,0.5,1.25,3\n4,30,-2,\n7,1234.5,40.75,1\n1,7,8,2\n",
    "tabs": NAMED.replace(",", "\t"),
    "blank rows": "\n,\n" + CSV.replace("\n", ",\n\n"),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "thousands": "sep=;\n" + GERMAN.replace("1234", "1.234"),
    "quoted thousands": CSV.replace("1234.5", '"1,234.5"'),
    "axes with a prefix": "pos_y,pos_x,demand\n1.25,0.5,1\n-2,30,1\n40.75,1234.5,1\n8,7,1\n",
    "tsplib": TSPLIB,
    "lower case": TSPLIB.lower(),
    "no EOF": TSPLIB.replace("EOF\n", ""),
    "EOF in a comment": "COMMENT: by GEOFF\n" + TSPLIB,
    "tsplib tabs": TSPLIB.replace(" ", "\t").replace("\n", "\n\n"),
    "tsplib decimal commas": TSPLIB.replace(".", ","),
}

REFUSED = {
    "": "is empty",
    "x,y\n": "line 1: found no row with two coordinates",
    "x,y\n1,2\nnan,3\n": "line 3: 'nan' is not a finite number",
    "1,2\n3,1e999\n": "line 2: 1e999 is beyond the limit",
    "1,oops\n2,3\n4,5\n": "line 1: '1,oops' may be a title, or a city",
    "1,oops,depot\n2,3\n4,5\n": "line 1: '1,oops,depot' may be a title, or a city",
    "Depots, 2024\n2,3\n4,5\n": "line 1: .* put '# ' before a title",
    "A,,\nB,2,3\nC,4,5\n": "line 1: 'A,,' may be a title, or a city",
    "A,,\n\nB,2,3\n\nC,4,5\n": "line 1: 'A,,' may be a title",
    ",,A\n2,3,B\n4,5,C\n": "line 1: ',,A' may be a title, or a city",
    "A,NA,NA\nB,2,3\nC,4,5\n": "line 1: 'A,NA,NA' may be a title, or a city",
    "0,1\n2.5,3\n4,5\n": "line 1: '0,1' may be a city, or the header that pandas writes",
    "0,1,2\nB,2.5,3\nC,4,5\n": "line 1: '0,1,2' may be a city, or the header that pandas",
    "x,y\n1,2\n\n3,\n": "line 4: a coordinate is missing",
    "x,y\n1,2\n3,5,4\n": "line 3: 3 cells where 2 are expected",
    "5,2,9\n1,7,3\n": "line 1: 3 columns hold numbers",
    "0,1,2\n1,0,1\n2,1,0\n": "line 1: this looks like a distance matrix",
    "x,y,z\n1,2,3\n": "line 1: there is a z column",
    "x,y,x\n1,2,3\n": "line 1: more than one column is x",
    "lat,lon\n1,2\n100,2\n": "line 3: latitude 100",
    "lat,lon\n1,2\n48.8566,23522\n": "line 3: longitude 23522",
    "id,x\n1,1200\n2,12500\n": "line 1: 'id,x' names no two axes.*--columns",
    "name,population,area\nA,9,7\nB,5,3\n": "line 1: 'name,population,area' names no two",
    "from,to,km\n0,1,7\n1,2,3\n2,0,4\n": "line 1: 'from,to,km' names no two axes",
    "name,lat,people\nA,48,2100\nB,41,2800\n": "line 1: 'name,lat,people' names no two",
    "1,2\nx,y\n3,4\n": "line 1: this may be a city, but it is above the header",
    "n,x,y_\u00e9,y_b\nA,1,2,3\n": "line 1: more than one column is y",
    "City name x y demand\nA 1 2 3\nB 4 5 6\n": "line 1: the header has more words",
    "x;y\n1.200;4.025\n12.500;3.105\n": "line 2: '1.200' may be a fraction or thousands",
    "x\ty\n1.200\t950\n12.500\t3.105\n": "line 2: '1.200' may be a fraction or thousands",
    "x;y\n1,200;950\n12,500;3,105\n": "line 2: '1,200' may be a fraction or thousands",
    "id;x;y\n3.1;1.300;950\n": "line 2: '1.300' may be a fraction or thousands",
    "x;y;a;b\n1.400;950;0.5;0,5\n": "line 2: '1.400' may be a fraction or thousands",
    "id,n,x,y\n,Average,2,3\n1,a,1,2\n2,b,3,4\n": "line 2: this looks like a total",
    TSPLIB.replace("EUC_2D", "GEO"): "line 8: latitude 1234.5",
    "n,x,y\na,1,2\nb,3,4\nTotal,4,6\n": "line 4: this looks like a total",
    'x,y,n\n1,2,"a\n3,4,b\n': "line 2: a quote is opened and never closed",
    "1\t2\n1,234\t5\n": "line 2: '1,234' may be a fraction or thousands",
    "1,5;2\n1.5;2\n": "line 2: '1.5' does not fit the file's decimal mark",
    "1,2\n" * 1001: "line 1001: 1,001 cities are more than the limit of 1,000",
    "PK\3\4\0\0": "is not text",
    TSPLIB.replace(": 4", ": 5"): "line 3: DIMENSION is 5, but 4 cities are listed",
    TSPLIB.replace("EUC_2D", "EXPLICIT"): "line 4: the distances are an EXPLICIT matrix",
    TSPLIB.replace("EUC_2D", "EUC_3D"): "line 4: EDGE_WEIGHT_TYPE is EUC_3D",
    TSPLIB.replace(": TSP", ": CVRP"): "line 2: TYPE is CVRP",
    TSPLIB.replace("EDGE_WEIGHT_TYPE", "COMMENT"): "has no EDGE_WEIGHT_TYPE",
    TSPLIB.replace("4 7 8", "2 7 8"): "line 9: city 2 is already on line 7",
    TSPLIB.replace("4 7 8", "4 7"): "line 9: expected a city's number, x and y",
    TSPLIB.replace("4 7 8", "4 7 NaN"): "line 9: 'NaN' is not a finite number",
    TSPLIB.replace("EOF", "FIXED_EDGES_SECTION\n1 2\n-1"): "line 10: fixed edges",
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "cities").write_bytes(text.encode(encoding))
        return read_problem(tmp_path / "cities", **options)

    return read


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_cities(read, form):
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]:
        assert read(SAME[form].replace("\n", newline), encoding).coordinates.tolist() == POINTS


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_unusable_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(FileError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("across,up\n" + CSV, ["across", "UP"]),
        ("across,up\n" + CSV, [1, 2]),
        ("Depots, 2024\nname,across,up\n" + NAMED, ["across", "up"]),
        ("x,z\n" + CSV, ["x", "z"]),
        ("x,y,z\n" + CSV.replace(",", ",0,"), ["x", "z"]),
        (CSV.replace(",", ",9,"), [1, 3]),
        ("1.25 9 0.5\n-2 9 30\n40.75 9 1234.5\n8 9 7\n", ["3", "1"]),
    ],
)
def test_columns_that_are_in_doubt_have_to_be_named(read, text, columns):
    with pytest.raises(FileError, match=r"--columns|names x and y"):
        read(text)
    assert read(text, columns=columns).coordinates.tolist() == POINTS


def test_named_columns_of_degrees_stay_degrees(read):
    problem = read("from_lat,from_lon,to_lat,to_lon\n1,2,3,4\n", columns=["to_lon", "to_lat"])
    assert (problem.metric, problem.coordinates.tolist()) == ("great-circle", [[3, 4]])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["a", "c"], "no header names both 'a' and 'c'"),
        (["a", "b"], "two columns have that name"),
        ([1, 9], "line 2: a coordinate is missing"),
        *((each, "columns must be two names") for each in ("ab", ["a"], ["a", "A"], [0, 1])),
    ],
)
def test_columns_that_do_not_fit_are_refused(read, columns, message):
    with pytest.raises((FileError, ValueError), match=message):
        read("a,b,b\n1,2,3\n", columns=columns)


def test_a_long_run_of_carriage_returns_does_not_hang(read):
    assert read("\r" * 1_000_000 + CSV).coordinates.tolist() == POINTS


def test_names_are_kept(read):
    assert read(NAMED.replace("D", "Köln"), "cp1252").labels == ["A", "New York", "C 3", "Köln"]


def test_the_decimal_option_settles_a_doubt(read):
    assert read("1,234\t5\n", decimal=",").coordinates.tolist() == [[1.234, 5]]
    assert read("1,234\t5\n", decimal=".").coordinates.tolist() == [[1234, 5]]


@pytest.mark.parametrize("delimiter", ";\t")
@pytest.mark.parametrize(
    ("row", "x"),
    [
        ("0.125;7;1", 1.2),
        ("7;1234.567;1", 1.2),
        ("7;1'234.567;1", 1.2),
        ("7;1.500e3;1", 1.2),
        ("7;1.234.567;1", 1200),
        ("7;8;0.125", 1.2),
        ("7;8;0,5", 1200),
    ],
)
def test_one_unambiguous_number_in_any_column_settles_the_mark(read, delimiter, row, x):
    text = f"x;y;demand\n1.200;950;1\n{row}\n".replace(";", delimiter)
    assert read(text).coordinates[0].tolist() == [x, 950]


def test_degrees_with_three_decimals_are_no_thousands(read):
    assert read("lat;lon\n48.857;2.350\n").coordinates.tolist() == [[48.857, 2.35]]


def test_a_coordinate_that_counts_the_rows_needs_a_header(read):
    rows = "1,1200\n2,12500\n3,8302\n"
    with pytest.raises(FileError, match=r"column 1 counts the rows.*--columns"):
        read(rows)
    assert read("x,y\n" + rows).coordinates[:, 0].tolist() == [1, 2, 3]


def test_latitude_and_longitude_measure_kilometres_across_the_date_line(read):
    problem = read("lon,lat\n179.5,0\n-179.5,0\n")
    assert problem.length([0, 1]) == pytest.approx(2 * 111.195, abs=0.01)
    assert np.linalg.norm(np.diff(on_plane(problem), axis=0)) == pytest.approx(111.195, abs=0.01)


@pytest.mark.parametrize(
    "header", ["# lon,lat", "stop_lon,stop_lat", "Longitude deg,Latitude deg", "#lon,lat"]
)
def test_degrees_are_not_taken_for_x_and_y(read, header):
    problem = read(f"{header}\n11.5,48\n13.5,52\n")
    assert problem.metric == "great-circle"
    assert problem.coordinates.tolist() == [[48, 11.5], [52, 13.5]]


def test_a_column_named_exactly_wins_over_one_that_mentions_an_axis(read):
    assert read("lat_error,lat,lon\n9,1,2\n").coordinates.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("metric", "gap", "distance"), [("EUC_2D", 2.5, 3), ("CEIL_2D", 2.1, 3), ("ATT", 10, 4)]
)
def test_tsplib_distances_round_as_specified(metric, gap, distance):
    assert Problem([[0, 0], [gap, 0]], metric).length([0, 1]) == 2 * distance


def test_optimal_tours_measure_their_published_lengths(shared_data):
    folder = shared_data / "tsplib"
    rows = csv.DictReader((folder / "optima.tsv").read_text().splitlines(), delimiter="\t")
    measured = 0
    for row in rows:
        if row["edge_weight_type"] == "EXPLICIT":
            with pytest.raises(FileError, match="EXPLICIT matrix"):
                read_problem(folder / f"{row['name']}.tsp")
            continue
        problem = read_problem(folder / f"{row['name']}.tsp")
        assert len(problem) == int(row["n"])
        if row["opt_tour"] == "yes":
            tour = read_tour(folder / f"{row['name']}.opt.tour", problem)
            assert problem.length(tour) == int(row["optimum"]), row["name"]
            measured += 1
    assert measured == 8


def test_a_tour_file_holds_the_instances_own_numbers(read, tmp_path):
    problem = read(TSPLIB.replace("1 0.5", "9 0.5"))
    path = tmp_path / "four.tour"
    write_tour(path, problem, [0, 2, 1, 3])
    assert path.read_text().endswith("TOUR_SECTION\n9\n3\n2\n4\n-1\nEOF\n")
    assert read_tour(path, problem).tolist() == [0, 2, 1, 3]
    path.write_text(path.read_text().replace("\n3\n", "\n9\n"))
    with pytest.raises(FileError, match="line 7: '9' is repeated"):
        read_tour(path, problem)
