"""Torch tensors and NumPy arrays alike, alone or in nests."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import EvaluatorError
from pymcts.search import numbers

Array: TypeAlias = Any
"""Results are of the kind, and on the device, of the root's logits."""


def like(example: Array, array: NDArray[Any]) -> Array:
    if not hasattr(example, "new_empty"):
        return array
    import torch

    return torch.from_numpy(array).to(example.device)


def floats(name: str, given: Array, shape: tuple[int, ...]) -> NDArray[np.float32]:
    array = numbers(name, given)
    if array.shape != tuple(shape):
        raise EvaluatorError(f"{name} has the shape {list(array.shape)}, not {list(shape)}")
    return array.astype(np.float32, copy=False)


class Embeddings:
    """For each array of the root's embedding, one of [roots, handles, ...] on the same device."""

    def __init__(self, root: Any, roots: int, handles: int) -> None:
        self.spare_handle = handles

        def table_for(array: Array) -> Array:
            array = array.detach() if hasattr(array, "detach") else np.asarray(array)
            if array.shape[:1] != (roots,):
                raise ValueError(
                    f"each array of root.embedding needs a row for each of {roots} roots, but one "
                    f"has the shape {list(array.shape)}"
                )
            shape = roots, handles + 1, *array.shape[1:]
            table = (
                array.new_empty(shape)
                if hasattr(array, "new_empty")
                else np.empty(shape, array.dtype)
            )
            table[:, 0] = array
            return table

        self._tables = _map(table_for, root)

    def read(self, trees: NDArray[Any], handles: NDArray[Any]) -> Any:
        rows = self._rows(trees, handles)
        return _map(lambda table: _flat(table)[like(table, rows)], self._tables)

    def write(self, trees: NDArray[Any], handles: NDArray[Any], embedding: Any) -> None:
        rows = self._rows(trees, handles)

        def store(table: Array, array: Array) -> Array:
            wanted = [len(rows), *table.shape[2:]], table.dtype
            if (given := (list(np.shape(array)), getattr(array, "dtype", None))) != wanted:
                raise ValueError(f"it has an array of {given} in place of {wanted}")
            _flat(table)[like(table, rows)] = array
            return table

        try:
            _map(store, self._tables, embedding)
        except (TypeError, ValueError, KeyError, AttributeError) as error:
            raise EvaluatorError(
                f"recurrent_fn's embedding is unlike the root's: {error}"
            ) from error

    def _rows(self, trees: NDArray[Any], handles: NDArray[Any]) -> NDArray[np.int64]:
        rows: NDArray[np.int64] = trees.astype(np.int64) * (self.spare_handle + 1) + handles
        return rows


def _flat(table: Array) -> Array:
    return table.reshape(table.shape[0] * table.shape[1], *table.shape[2:])


def _map(function: Callable[..., Array], nest: Any, *others: Any) -> Any:
    """The same nest, with `function` of each array and of those at its place in `others`."""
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
