"""Recognises the original projects' own functions, by a digest of their source.

No number of trial boards can show that a function has no rare special case. So a function is
bypassed only if it is known in this way, or if the user has said what may replace it.
"""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple


class _Source(NamedTuple):
    digest: str
    """The same whatever the layout, and whatever the version of Python."""
    names: list[str]
    self_attributes: list[str]


def fingerprint(*functions: Any) -> str | None:
    """A digest of functions or bound methods, and of the global functions and methods they name.

    Comments, docstrings and layout do not count. It is None unless all of them are plain,
    undecorated functions whose source can be read.
    """
    digests: dict[CodeType, str] = {}
    waiting = list(functions)
    for each in waiting:
        function = each.__func__ if isinstance(each, MethodType) else each
        if not isinstance(function, FunctionType):
            return None
        if function.__code__ in digests:
            continue
        if (source := _source(function.__code__)) is None:
            return None
        digests[function.__code__] = source.digest
        named = (function.__globals__.get(name) for name in source.names)
        waiting += [helper for helper in named if isinstance(helper, FunctionType)]
        owner = getattr(each, "__self__", None)
        methods = [name for name in source.self_attributes if hasattr(type(owner), name)]
        waiting += [own_method(owner, name) for name in methods]
    return hashlib.sha256("\n".join(digests.values()).encode()).hexdigest()[:16]


def own_method(owner: object, name: str) -> MethodType | None:
    """None if the attribute is missing, or is anything but a method bound to `owner`."""
    method = getattr(owner, name, None)
    return method if isinstance(method, MethodType) and method.__self__ is owner else None


@lru_cache(maxsize=256)
def _source(code: CodeType) -> _Source | None:
    if (function := _definition(code)) is None:
        return None
    if ast.get_docstring(function) is not None:
        del function.body[0]
    nodes = list(ast.walk(function))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    attributes = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self"
    }
    digest = hashlib.sha256(repr(_plain(function)).encode()).hexdigest()
    return _Source(digest, sorted(names), sorted(attributes))


def _definition(code: CodeType) -> ast.FunctionDef | None:
    try:
        module = ast.parse("".join(inspect.findsource(code)[0]))
        # A file is compiled whole, and a notebook's cell one statement at a time.
        units = [module, *(ast.Module([statement], []) for statement in module.body)]
        compiled = (compile(unit, code.co_filename, "exec", dont_inherit=True) for unit in units)
        if not any(code in _code_objects(each) for each in compiled):
            return None  # The file has changed since it was imported.
    except (OSError, SyntaxError):
        return None
    place = code.co_name, code.co_firstlineno
    definitions = (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    return next((node for node in definitions if (node.name, node.lineno) == place), None)


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _plain(node: Any) -> Any:
    """A syntax tree as nested lists. Empty fields are left out, since new Pythons add some."""
    if isinstance(node, ast.AST):
        fields = sorted(each for each in ast.iter_fields(node) if each[1] not in (None, []))
        return [type(node).__name__, *([name, _plain(value)] for name, value in fields)]
    return list(map(_plain, node)) if isinstance(node, list) else node
