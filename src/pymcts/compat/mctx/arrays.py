"""Torch tensors and NumPy arrays alike, alone or in nests."""

import dataclasses
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import EvaluatorError
from pymcts.search.replies import numbers

Array: TypeAlias = Any
"""Results are of the kind, and on the device, of the root's logits."""


def same_kind_as(example: Array, array: NDArray[Any]) -> Array:
    """`array` as it is, or as a tensor on the device of `example` if that is one."""
    if not hasattr(example, "new_empty"):
        return array
    tensor = sys.modules["torch"].from_numpy(array)
    return tensor if example.is_cpu else tensor.to(example.device)


def floats(name: str, given: Array, shape: tuple[int, ...]) -> NDArray[np.float32]:
    array = numbers(name, given)
    if array.shape != tuple(shape):
        raise EvaluatorError(f"{name} has the shape {list(array.shape)}, not {list(shape)}")
    return array.astype(np.float32, copy=False)


class Embeddings:
    """The embedding of every node, by tree and handle: a tree's number for one of its nodes.

    Each array of the root's embedding gets a table on its own device. Rows are only appended.
    """

    def __init__(self, root: Any, roots: int, handles: int) -> None:
        self.spare_handle = handles
        """Takes the embeddings that no node will read."""
        self._rows = np.empty((roots, handles + 1), np.int64)
        self._rows[:, 0], self._used = np.arange(roots), roots

        def table_for(array: Array) -> Array:
            array = array.detach() if hasattr(array, "detach") else np.asarray(array)
            if array.shape[:1] != (roots,):
                raise ValueError(
                    f"each array of root.embedding needs a row for each of {roots} roots, but one "
                    f"has the shape {list(array.shape)}"
                )
            shape = roots * handles, *array.shape[1:]
            is_numpy = isinstance(array, np.ndarray)
            table = np.empty(shape, array.dtype) if is_numpy else array.new_empty(shape)
            table[:roots] = array
            return table

        self._tables = _map(table_for, root)

    def read(self, trees: NDArray[Any], handles: NDArray[Any]) -> Any:
        rows = self._rows[trees, handles]

        def gather(table: Array) -> Array:
            if isinstance(table, np.ndarray):
                return table.take(rows, 0)
            return table.index_select(0, same_kind_as(table, rows))

        return _map(gather, self._tables)

    def write(self, trees: NDArray[Any], handles: NDArray[Any], embedding: Any) -> None:
        first, self._used = self._used, self._used + len(trees)
        self._rows[trees, handles] = np.arange(first, self._used)

        def store(table: Array, array: Array) -> Array:
            """As in mctx, an array is cast to the root's type, but not to a lower kind."""
            wanted = [len(trees), *table.shape[1:]], table.dtype
            given = list(np.shape(array)), array.dtype
            if given[0] != wanted[0] or _kind(array.dtype) > _kind(table.dtype):
                raise ValueError(f"it has an array of {given} in place of {wanted}")
            table[first : self._used] = array
            return table

        try:
            _map(store, self._tables, embedding)
        except (TypeError, ValueError, KeyError, AttributeError) as error:
            raise EvaluatorError(
                f"recurrent_fn's embedding is unlike the root's: {error}"
            ) from error


def _kind(dtype: Any) -> int:
    """0 for booleans, 1 for integers and 2 for the rest, whether NumPy's or torch's."""
    return 0 if "bool" in str(dtype) else 1 if "int" in str(dtype) else 2


def _map(function: Callable[..., Array], nest: Any, *others: Any) -> Any:
    """The same nest, with `function` of each array and of those at its place in `others`."""
    if hasattr(nest, "dtype"):
        return function(nest, *others)
    if nest is None:
        return None
    if isinstance(nest, Mapping):
        return {key: _map(function, nest[key], *(each[key] for each in others)) for key in nest}
    if isinstance(nest, tuple | list):
        parts = [_map(function, *each) for each in zip(nest, *others, strict=True)]
        return nest._make(parts) if hasattr(nest, "_make") else type(nest)(parts)
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        changes = {
            field.name: _map(function, *(getattr(each, field.name) for each in (nest, *others)))
            for field in dataclasses.fields(nest)
        }
        return dataclasses.replace(nest, **changes)
    return function(nest, *others)
