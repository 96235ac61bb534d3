"""Recognising the original projects' own code, which alone a shortcut may replace.

No number of trials shows that a board has no rare rule, or that a wrapper has no special case.
So a method is replaced only if its code is, statement for statement, one whose effect is known.
"""

import ast
import hashlib
import inspect
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any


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
        if (definition := _definition(function.__code__)) is None:
            return None
        sources[function.__code__], names, attributes = definition
        named = (function.__globals__.get(name) for name in names)
        waiting += [helper for helper in named if isinstance(helper, FunctionType)]
        owner = getattr(each, "__self__", None)
        for name in attributes:
            if hasattr(type(owner), name):
                waiting.append(own_method(owner, name))
    return hashlib.sha256("\n".join(sources.values()).encode()).hexdigest()[:16]


def own_method(owner: object, name: str) -> MethodType | None:
    """None if the attribute is missing, or is anything but a method bound to `owner`."""
    method = getattr(owner, name, None)
    return method if isinstance(method, MethodType) and method.__self__ is owner else None


def warn_of_override(search: object, name: str, ours: object = None) -> None:
    """For a step of the original's search that runs in C++ here. `ours` is the drop-in's own."""
    method = getattr(search, name, None)
    if getattr(method, "__func__", method) is not ours:
        warnings.warn(
            f"{type(search).__name__} has its own {name}, which is ignored, because the "
            "simulations run in C++. To change them, keep the original's class.",
            stacklevel=3,
        )


@lru_cache(maxsize=256)
def _definition(code: CodeType) -> tuple[str, list[str], list[str]] | None:
    """A function's source in a standard form, the names in it, and the attributes of `self`."""
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
        if code not in _nested(compile(module, code.co_filename, "exec", dont_inherit=True)):
            return None  # The file has changed since it was imported.
    except (OSError, SyntaxError):
        return None
    for function in ast.walk(module):
        if isinstance(function, ast.FunctionDef) and function.lineno == code.co_firstlineno:
            if ast.get_docstring(function) is not None:
                del function.body[0]
            nodes = list(ast.walk(function))
            names = {node.id for node in nodes if isinstance(node, ast.Name)}
            attributes = {
                node.attr
                for node in nodes
                if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self"
            }
            return ast.unparse(function), sorted(names), sorted(attributes)
    return None  # A lambda, or a decorated function.


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
