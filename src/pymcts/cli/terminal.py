"""Results as JSON, or as tables."""

import json
from typing import Any

from rich import box
from rich.table import Column, Table


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def table(*headers: str, left: tuple[int, ...] = (0,)) -> Table:
    """A plain table. Columns are right-aligned, except those numbered in `left`."""
    columns = (
        Column(header, justify="left" if number in left else "right", overflow="fold")
        for number, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
