"""Reading instances from TSPLIB and CSV files, and reading and writing tours."""

import os
from pathlib import Path

from pymcts._support.text import NUMBERS
from pymcts.tsp.files.table import parse_table
from pymcts.tsp.files.text import read_lines
from pymcts.tsp.files.tsplib import is_tsplib, parse_tsplib
from pymcts.tsp.problem import Problem


def read_problem(path: str | os.PathLike[str], *, decimal: str | None = None) -> Problem:
    """Reads TSPLIB or CSV, told apart by content. `decimal`, "." or ",", settles what 1,234 is."""
    if decimal is not None and decimal not in NUMBERS:
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    lines = read_lines(Path(path))
    return (parse_tsplib if is_tsplib(lines) else parse_table)(lines, decimal)
