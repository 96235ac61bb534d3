"""TSPLIB's instance and tour files (Reinelt, 1991)."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pymcts._support.files import write_atomically
from pymcts._support.table import Line
from pymcts.errors import FileError
from pymcts.tsp.files.coordinates import Cell, check_degrees, read_coordinates, read_lines
from pymcts.tsp.problem import MAX_CITIES, TSPLIB_METRICS, Problem

SECTION = re.compile(r"\s*([a-z_]+)_section[\s:]*", re.IGNORECASE)
KEYWORD = re.compile(r"\s*(type|dimension|edge_weight_type)[\s:=]+(\S+).*", re.IGNORECASE)
OTHER_KEYWORD = re.compile(r"\s*[a-z_]+\s*:.*", re.IGNORECASE)
WHOLE = re.compile(r"\d{1,18}")


class _Parts(NamedTuple):
    keywords: dict[str, tuple[Line, str | float]]  # by their names in lower case
    sections: dict[str, list[Line]]  # each begins with its heading


def is_tsplib(lines: Sequence[Line]) -> bool:
    return any(
        SECTION.fullmatch(line.text) or "edge_weight_" in line.text.lower() for line in lines
    )


def parse_tsplib(lines: Sequence[Line], decimal: str | None) -> Problem:
    path, parts = lines[0].path, _split(lines)
    metric = _metric(parts, path)
    if "fixed_edges" in parts.sections:
        raise parts.sections["fixed_edges"][0].error("fixed edges are not supported")
    heading, *rows = parts.sections.get("node_coord", [lines[-1]])
    if not rows:
        raise heading.error("no cities follow a NODE_COORD_SECTION")
    numbers: dict[int, Line] = {}
    pairs = []
    for row in rows:
        number, *pair = row.text.split()
        if len(pair) != 2 or not WHOLE.fullmatch(number):
            raise row.error(f"expected a city's number, x and y, not {row.text.strip()[:60]!r}")
        if (first := numbers.setdefault(int(number), row)) is not row:
            raise row.error(f"city {number} is already on line {first.number}")
        pairs.append([Cell(row, text) for text in pair])
    _check_dimension(parts, len(rows))
    coordinates = read_coordinates(pairs, decimal, usual=".")
    if metric == "GEO":
        check_degrees(pairs, coordinates, most=360)  # TSPLIB measures any latitude as it stands.
    return Problem(coordinates, metric, name=path.stem, numbers=list(numbers))


def read_tour(path: str | os.PathLike[str], problem: Problem) -> np.ndarray:
    """The first tour of a .tour file, as indices into `problem`."""
    parts = _split(read_lines(Path(path)))
    if "tour" not in parts.sections:
        raise FileError(f"{path} has no TOUR_SECTION")
    unvisited = {number: index for index, number in enumerate(problem.numbers)}
    line, *rows = parts.sections["tour"]
    tour = []
    for line, word in (Cell(row, word) for row in rows for word in row.text.split()):
        if word == "-1":
            break
        if not WHOLE.fullmatch(word) or int(word) not in unvisited:
            raise line.error(f"{word[:40]!r} is repeated, or is no city of {problem.name}")
        tour.append(unvisited.pop(int(word)))
    if unvisited:
        raise line.error(f"the tour ends without city {min(unvisited)}")
    _check_dimension(parts, len(tour))
    return np.array(tour)


def write_tour(path: str | os.PathLike[str], problem: Problem, tour: ArrayLike) -> None:
    """Writes indices into `problem` as a .tour file, which holds the cities' own numbers."""
    lines = [
        f"NAME : {' '.join(problem.name.split())}.tour",
        f"COMMENT : Length {problem.length(tour)} ({problem.metric})",
        "TYPE : TOUR",
        f"DIMENSION : {len(problem)}",
        "TOUR_SECTION",
        *(str(problem.numbers[city]) for city in np.asarray(tour)),
        "-1",
        "EOF\n",
    ]
    write_atomically(Path(path), "\n".join(lines).encode(errors="replace"))


def _split(lines: Sequence[Line]) -> _Parts:
    parts = _Parts({}, {})
    section: list[Line] = []  # Text before the first heading, such as a title, is ignored.
    for line in lines:
        if line.text.strip().upper() == "EOF":
            break
        if heading := SECTION.fullmatch(line.text):
            section = [line]
            if parts.sections.setdefault(heading[1].lower(), section) is not section:
                raise line.error(f"a second {heading[1].upper()}_SECTION")
        elif keyword := KEYWORD.fullmatch(line.text):
            value = _number_or_word(keyword[2][:40])
            first, known = parts.keywords.setdefault(keyword[1].lower(), (line, value))
            if first is not line and known != value:
                raise line.error(f"{keyword[1].upper()} contradicts line {first.number}")
        elif not (OTHER_KEYWORD.fullmatch(line.text) or line.text.lstrip().startswith("#")):
            section.append(line)
    return parts


def _number_or_word(text: str) -> str | float:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.lower()


def _metric(parts: _Parts, path: Path) -> str:
    if "type" in parts.keywords:
        line, kind = parts.keywords["type"]
        if kind != "tsp":
            raise line.error(f"TYPE is {str(kind).upper()}, and only TSP can be solved")
    choices = ", ".join(TSPLIB_METRICS)
    if "edge_weight_type" not in parts.keywords:
        raise FileError(f"{path} has no EDGE_WEIGHT_TYPE line; add one of {choices}")
    line, value = parts.keywords["edge_weight_type"]
    metric = str(value).upper()
    if metric == "EXPLICIT":
        raise line.error("the distances are an EXPLICIT matrix, and the network needs coordinates")
    if metric not in TSPLIB_METRICS:
        raise line.error(f"EDGE_WEIGHT_TYPE is {metric}, not one of {choices}")
    return metric


def _check_dimension(parts: _Parts, cities: int) -> None:
    if "dimension" in parts.keywords:
        line, stated = parts.keywords["dimension"]
        if stated != cities:
            raise line.error(f"DIMENSION is {stated}, but {cities} cities are listed")
        if cities > MAX_CITIES:
            raise line.error(f"{cities:,} cities are more than the limit of {MAX_CITIES:,}")
