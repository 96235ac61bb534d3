"""Reads what a game's methods return. A fault names the method, what it gave and what to change."""

import math
import operator
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pymcts.errors import GameError
from pymcts.games.grid import ActionCells, GridSpec, cell_characters

TOLERANCE = 1e-4
MAX_PLAYERS = 16
MAX_ACTIONS = 65_535
MAX_OBSERVATION = 1 << 22
MAX_OUTCOME = 65_534
MAX_DRAWN_OUTCOME = 2**31 - 1


def read_actions(given: Any, num_actions: int) -> list[int]:
    """The answer of `legal_actions`, in its own order."""
    items = _items("legal_actions", given)
    if not items:
        _fail(
            "legal_actions",
            "is empty in an unfinished state; end the game there, or add a pass action",
        )
    try:
        return read_numbers("legal_actions", items, 0, num_actions - 1)
    except GameError as error:
        raise GameError(f"{error}{_advice_on_actions(given, items, num_actions)}") from None


def read_outcomes(given: Any) -> list[tuple[int, float]]:
    """The answer of `chance_outcomes`, in its own order."""
    method = "chance_outcomes"
    items = _items(method, given)
    try:
        pairs = [(outcome, float(probability)) for outcome, probability in items]
    except (TypeError, ValueError):
        advice = "; return list(outcomes.items())" if isinstance(given, dict) else ""
        _fail(method, f"gave {given!r:.80}, not pairs of outcome and probability{advice}")
    outcomes = read_numbers(method, [outcome for outcome, _ in pairs], 0, MAX_OUTCOME)
    chances = [probability for _, probability in pairs]
    if min(chances, default=0) < 0:
        _fail(method, f"gave the negative probability {min(chances)}")
    if not math.isclose(sum(chances), 1, abs_tol=TOLERANCE):
        _fail(method, f"gave probabilities that sum to {sum(chances):.6g}, not 1")
    return list(zip(outcomes, chances, strict=True))


def read_drawn(given: Any) -> int:
    """The answer of `sample_outcome`."""
    return read_numbers("sample_outcome", [given], 0, MAX_DRAWN_OUTCOME)[0]


def read_rewards(given: Any, seats: int, dtype: DTypeLike) -> tuple[float, ...]:
    try:
        return tuple(read_array("rewards", given, (seats,), dtype).tolist())
    except GameError as error:
        examples = {1: ", as in [reward]", 2: ", as in [1, -1] if seat 0 has won"}
        example = examples.get(int(seats), "")
        raise GameError(f"{error}; return one number for each seat{example}") from None


def read_cells(given: Any, grid: GridSpec) -> str:
    """The answer of `grid_cells`."""
    method = "grid_cells"
    if not isinstance(given, str):
        _fail(method, f"gave a {type(given).__name__}, not a string")
    if len(given) != grid.rows * grid.columns:
        _fail(method, f"gave {len(given)} characters for {grid.rows} x {grid.columns} cells")
    if unknown := set(given).difference(cell_characters(grid)):
        _fail(method, f"gave {min(unknown)!r}, which is not '.', ' ' or a piece of grid_spec")
    return given


def read_action_cells(given: Any, grid: GridSpec) -> ActionCells:
    """The answer of `action_cells`."""
    method, last = "action_cells", grid.rows * grid.columns - 1
    if not isinstance(given, tuple | list) or len(given) != 2:
        _fail(method, f"gave {given!r:.80}, not a pair such as (None, cell)")
    source, target = (
        None if cell is None else read_numbers(method, [cell], 0, last)[0] for cell in given
    )
    return source, target


def read_array(method: str, given: Any, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(given, dtype)
    except (TypeError, ValueError, OverflowError):
        _fail(method, f"gave {given!r:.80}, not an array of numbers")
    except RuntimeError as error:  # as from a tensor that requires a gradient
        _fail(method, f"gave a {type(given).__name__} that NumPy cannot read ({error})")
    if given is None:  # which NumPy reads as NaN
        _fail(method, "gave None, not an array of numbers")
    if array.shape != shape:
        _fail(method, f"gave the shape {array.shape}, not {shape}")
    if not np.isfinite(array).all():
        _fail(method, "gave a number that is not finite")
    return array


def read_numbers(method: str, given: Iterable[Any], low: int, high: int) -> list[int]:
    """Whole numbers from `low` to `high`, all different."""
    numbers: dict[int, None] = {}
    for item in given:
        number = item if type(item) is int else _whole(method, item)
        if not low <= number <= high:
            _fail(method, f"gave {number}, outside {low} to {high}")
        if number in numbers:
            _fail(method, f"gave {number} twice")
        numbers[number] = None
    return list(numbers)


def _whole(method: str, item: Any) -> int:
    try:
        number = operator.index(item)
    except TypeError:
        number = None
    if number is None or isinstance(_plain(item), bool):
        _fail(method, f"gave {item!r:.80}, not a whole number")
    return number


def _items(method: str, given: Any) -> list[Any]:
    try:
        len(given)
        return list(given)
    except TypeError:
        _fail(method, f"gave a {type(given).__name__}, not a list")


def _advice_on_actions(given: Any, items: list[Any], num_actions: int) -> str:
    """Recognises the usual ways to list actions that are not this interface's."""
    values = [_plain(item) for item in items]
    if isinstance(given, tuple) and all(getattr(item, "ndim", 0) == 1 for item in items):
        return "; np.where and nonzero give a tuple of arrays, so return np.flatnonzero(mask)"
    if any(isinstance(value, list | tuple) for value in values):
        return (
            "; return a flat list with one number for each action, such as np.flatnonzero(mask) "
            "or row * width + column"
        )
    if len(values) == num_actions and all(value in (0, 1) for value in values):
        return "; that looks like a mask, so return np.flatnonzero(mask)"
    if any(isinstance(value, float) for value in values):
        return "; convert the actions with int() or astype(int)"
    return ""


def _plain(item: Any) -> Any:
    """An array, a tensor or one of their scalars as Python's own lists and numbers."""
    return item.tolist() if hasattr(item, "tolist") else item


def _fail(method: str, problem: str) -> NoReturn:
    raise GameError(f"{method} {problem}")
