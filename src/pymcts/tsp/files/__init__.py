"""Reading instances from TSPLIB and CSV files, and reading and writing tours."""

import os
from collections.abc import Sequence
from pathlib import Path

from pymcts._support.numerals import NUMBERS
from pymcts.tsp.files.coordinates import read_lines
from pymcts.tsp.files.csv_file import parse_csv
from pymcts.tsp.files.tsplib import is_tsplib, parse_tsplib
from pymcts.tsp.problem import Problem


def read_problem(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    columns: Sequence[str | int] | None = None,
) -> Problem:
    """Reads TSPLIB or CSV, told apart by content.

    `decimal`, "." or ",", settles what 1,234 is. `columns` are those of a table's two coordinates:
    their names in its header, or their numbers from 1.
    """
    if decimal is not None and decimal not in NUMBERS:
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    wanted = None if columns is None else [str(each).strip().lower() for each in columns]
    if wanted is not None and (isinstance(columns, str) or not _are_two_columns(wanted)):
        raise ValueError(f"columns must be two names, or two numbers from 1, not {columns!r}")
    lines = read_lines(Path(path))
    return parse_tsplib(lines, decimal) if is_tsplib(lines) else parse_csv(lines, decimal, wanted)


def _are_two_columns(names: list[str]) -> bool:
    return len(names) == len(set(names)) == 2 and all(name.strip("0") for name in names)
