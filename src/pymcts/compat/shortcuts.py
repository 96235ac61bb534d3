"""What decides whether faster code may stand in for the user's: its source, and its answers.

No number of trials shows that a board has no rare rule, or that a wrapper has no special case.
So the source is read too: a board's must be an original's, and `special_cases` judges a wrapper's.
"""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray


def fingerprint(*functions: Any) -> str | None:
    """A digest of the functions or bound methods, and of those that they call.

    Comments, docstrings and layout do not count. It is None if some source cannot be read.
    """
    sources: dict[CodeType, str] = {}
    waiting = list(functions)
    for each in waiting:
        function = each.__func__ if isinstance(each, MethodType) else each
        if not isinstance(function, FunctionType):
            return None
        if function.__code__ in sources:
            continue
        if (outline := _outline(function.__code__)) is None:
            return None
        sources[function.__code__], names, attributes = outline
        named = (function.__globals__.get(name) for name in names)
        waiting += [helper for helper in named if isinstance(helper, FunctionType)]
        owner = getattr(each, "__self__", None)
        waiting += [own_method(owner, name) for name in attributes if hasattr(type(owner), name)]
    return hashlib.sha256("\n".join(sources.values()).encode()).hexdigest()[:16]


def own_method(owner: object, name: str) -> MethodType | None:
    """None if the attribute is missing, or is anything but a method bound to `owner`."""
    method = getattr(owner, name, None)
    return method if isinstance(method, MethodType) and method.__self__ is owner else None


@lru_cache(maxsize=256)
def definition(code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    """A function's syntax tree without its docstring, or None if its source cannot be read."""
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
        # A file is compiled whole, and a notebook's cell one statement at a time.
        units = [module, *(ast.Module([statement], []) for statement in module.body)]
        compiled = (compile(unit, code.co_filename, "exec", dont_inherit=True) for unit in units)
        if not any(code in _nested(each) for each in compiled):
            return None  # The file has changed since it was imported.
    except (OSError, SyntaxError):
        return None
    found = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]
    if len(found) != 1:
        return None
    if isinstance(found[0], ast.FunctionDef) and ast.get_docstring(found[0]) is not None:
        del found[0].body[0]
    return found[0]


def agree(ours: Any, theirs: Any, *, accelerated: bool = False) -> bool:
    """Whether two sets of probabilities and values differ only by rounding, coarser on a GPU."""
    tolerance = 1e-2 if accelerated else 2e-4
    return np.shape(ours) == np.shape(theirs) and np.allclose(
        ours, theirs, rtol=tolerance, atol=tolerance / 10
    )


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Over the last axis."""
    weights: NDArray[Any] = np.exp(logits - logits.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def is_module(candidate: object) -> bool:
    torch = sys.modules.get("torch")  # Without torch loaded, there is no module.
    return torch is not None and isinstance(candidate, torch.nn.Module)


@lru_cache(maxsize=256)
def _outline(code: CodeType) -> tuple[str, list[str], list[str]] | None:
    """A function's source in a standard form, the names in it, and the attributes of `self`."""
    if (function := definition(code)) is None:
        return None
    nodes = list(ast.walk(function))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    attributes = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self"
    }
    return ast.unparse(function), sorted(names), sorted(attributes)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
