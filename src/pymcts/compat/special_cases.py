"""Reads the code round a net, to see whether it treats some boards differently from others.

The board is followed through the wrapper and the user's functions that it calls, without running
them. A special case is a branch, a comparison, a table look-up or a write by index that depends on
the board or on the net's outputs. Code without one does the same to every board, so a few trials
show what it does. The order of statements is ignored: a name stands for all that it is ever given.
"""

import ast
import builtins
import inspect
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from pymcts.compat.shortcuts import definition, fingerprint, is_module


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Code from these packages is not read. Its functions are judged by their names, below.
_LIBRARIES = sys.stdlib_module_names | _words(
    "einops jax keras lasagne numpy onnxruntime pymcts scipy tensorflow tf_keras theano torch"
)
# Functions that compare, choose, look up or write by index.
_SELECTING = _words(
    """all allclose any argmax argmin argsort argwhere array_equal array_equiv bool ceil choose
    clamp clamp_max clamp_min clip compress contains copyto count count_nonzero difference eq equal
    eval exec filter flatnonzero floor fmax fmin frozenset ge get getattr getitem greater
    greater_equal gt heaviside index index_fill index_put int intersection isclose isdisjoint isin
    issubset issuperset le less less_equal logical_and logical_not logical_or lt masked_fill
    masked_scatter masked_select maximum minimum nan_to_num ne nonzero not_equal piecewise place pop
    put putmask round scatter searchsorted select set setattr setdefault setitem sign sort sorted
    startswith topk trunc unique where"""
)
_STORING = _words("add append appendleft copy extend insert update")
_SAME_FOR_ALL_BOARDS = _words(
    "device dim dtype height is_cuda is_tensor isinstance n_in_row ndim type width"
)
_SIZES = _words("len numel shape size")
# Only the empty board has no last move, and the wrapper itself always answers for a root.
_TESTS_FOR_A_ROOT = "> -1", "== -1", "!= -1", ">= 0", "< 0"
_MOST_OBJECTS = 32  # for one name; `path = path.parent` would add new ones for ever


class _Depends(IntEnum):
    """How much of a value depends on the board."""

    NOTHING = 0
    CONTENTS = 1
    SIZE = 2


# These stand for objects that exist only while the wrapper runs.
_BOARD, _DATA, _LOCAL_FUNCTION, _UNKNOWN = object(), object(), object(), object()


@dataclass(frozen=True, eq=False)
class _Value:
    """What is known of an expression."""

    depends: _Depends = _Depends.NOTHING
    objects: tuple[Any, ...] = (_DATA,)
    """Everything that it may be. This tells which function a call reaches."""


def _join(values: Iterable[_Value]) -> _Value:
    values = list(values)
    objects = {_identity(each): each for value in values for each in value.objects}
    return _Value(_derived(values).depends, tuple(objects.values()))


def _derived(values: Iterable[_Value]) -> _Value:
    return _Value(max((value.depends for value in values), default=_Depends.NOTHING))


class WrapperReview:
    """The findings about one function, whose first argument is a board.

    `net` is the torch module that the shortcut runs, if there is one. `reproduced` holds the
    fingerprints of helpers whose work the shortcut does too. Neither is read.
    """

    def __init__(self, wrapper: Any, net: Any = None, reproduced: Collection[str] = ()) -> None:
        self.special_case: str | None = None
        """The first that was found, with its file and line."""
        self.readable = True
        """Whether all the source could be read."""
        self._wrapper, self._net, self._reproduced = wrapper, net, reproduced
        self._lookups: list[tuple[Callable[[], Any], Any]] = []
        self._variables: dict[tuple[CodeType | None, str], _Value] = {}
        """Attributes and globals have no code, and are told apart only by name."""
        self._changed = True
        while self._changed and not self.special_case:
            self._changed = False
            self._entered: set[tuple[int, CodeType]] = set()
            self._lookups.clear()
            self.call(wrapper, [_Value(_Depends.CONTENTS, (_BOARD,))], {})

    def covers(self, wrapper: Any, net: Any) -> bool:
        """Whether the findings hold for these two: no function that was read has been replaced."""
        pairs = [(wrapper, self._wrapper), (net, self._net)]
        pairs += [(look_up(), found) for look_up, found in self._lookups]
        return all(_identity(now) == _identity(before) for now, before in pairs)

    def call(self, callee: Any, arguments: list[_Value], keywords: dict[str, _Value]) -> _Value:
        """Follows a call of a real object, and returns its result."""
        result = _derived([*arguments, *keywords.values()])
        if self._is_net(callee):
            return result
        if isinstance(callee, MethodType):
            if callee.__name__ == "forward" and self._is_net(callee.__self__):
                return result
            owner = _Value(objects=(callee.__self__,))
            return self.call(callee.__func__, [owner, *arguments], keywords)
        if isinstance(callee, partial):
            bound = [_Value(objects=(each,)) for each in callee.args]
            named = {name: _Value(objects=(each,)) for name, each in callee.keywords.items()}
            return self.call(callee.func, bound + arguments, named | keywords)
        if is_module(callee):
            return self.call(callee.forward, arguments, keywords)
        if _is_library(callee):
            inner = getattr(callee, "__wrapped__", None)  # as under @torch.no_grad()
            return result if inner is None else self.call(inner, arguments, keywords)
        if isinstance(callee, FunctionType):
            if self._reproduced and fingerprint(callee) in self._reproduced:
                return result
            return self._enter(callee, arguments, keywords)
        if isinstance(callee, type):
            instance = _Value(objects=(_UNKNOWN,))
            self.call(callee.__init__, [instance, *arguments], keywords)  # type: ignore[misc]
            return _Value(result.depends, instance.objects)
        if isinstance(getattr(callee, "__call__", None), MethodType):  # noqa: B004
            return self.call(callee.__call__, arguments, keywords)
        self.readable = False
        return result

    def read(self, code: CodeType | None, name: str) -> _Value:
        return self._variables.get((code, name), _Value(objects=()))

    def write(self, code: CodeType | None, name: str, value: _Value) -> None:
        old = self.read(code, name)
        if len(old.objects) > _MOST_OBJECTS:
            value = _Value(value.depends, (_UNKNOWN,))
        new = self._variables[code, name] = _join([old, value])
        self._changed |= (new.depends, len(new.objects)) != (old.depends, len(old.objects))

    def look_up(self, getter: Callable[[], Any]) -> Any:
        """Gets a global or an attribute, and remembers it unless it is plain data."""

        def attempt() -> Any:
            try:
                return getter()
            except Exception:  # The usual `args` raises KeyError for a missing attribute.
                return None

        found = attempt()
        if found is None or callable(found) or not _is_library(found):
            self._lookups.append((attempt, found))
        elif isinstance(found, int | float | str) or hasattr(type(found), "shape"):
            return _DATA
        return found

    def _is_net(self, candidate: Any) -> bool:
        return is_module(candidate) and (self._net is None or candidate is self._net)

    def _enter(
        self, function: FunctionType, arguments: list[_Value], keywords: dict[str, _Value]
    ) -> _Value:
        code, given = function.__code__, _derived([*arguments, *keywords.values()])
        if (tree := definition(code)) is None:
            self.readable = False
            return given
        reader = _Reader(self, function)
        reader.bind_parameters(tree.args, arguments, keywords)
        if (id(function), code) not in self._entered:
            self._entered.add((id(function), code))
            reader.read_body(tree)
        return self.read(code, "return")


class _Reader(ast.NodeVisitor):
    """Reads one function. Visiting an expression gives its `_Value`."""

    def __init__(self, review: WrapperReview, function: FunctionType) -> None:
        self._review, self._function, self._code = review, function, function.__code__
        self._locals = {*self._code.co_varnames, *self._code.co_cellvars}
        self._repeats = _Value(objects=())
        """Whether the number of rounds of the loops that are open depends on the board."""
        self._first = _Value()
        self._surplus: dict[str, list[_Value]] = {}
        """What `*args` holds, so that a decorator can pass it on."""

    def bind_parameters(
        self, parameters: ast.arguments, arguments: list[_Value], keywords: dict[str, _Value]
    ) -> None:
        names = [each.arg for each in parameters.posonlyargs + parameters.args]
        last = zip(names[::-1], (self._function.__defaults__ or ())[::-1], strict=False)
        usual = dict(last) | (self._function.__kwdefaults__ or {})
        defaults = {name: _Value(objects=(each,)) for name, each in usual.items()}
        stated = dict(zip(names, arguments, strict=False)) | keywords
        for name in names + [each.arg for each in parameters.kwonlyargs]:
            # The key "*" holds arguments that were unpacked, which may fill any other parameter.
            others = [each for each in (defaults.get(name), keywords.get("*")) if each]
            self._write(name, stated.get(name) or _join(others))
        if parameters.vararg:
            self._surplus[parameters.vararg.arg] = arguments[len(names) :]
            self._write(parameters.vararg.arg, _derived(arguments[len(names) :]))
        if parameters.kwarg:
            self._write(parameters.kwarg.arg, _derived(keywords.values()))
        self._first = arguments[0] if arguments else _Value()

    def read_body(self, tree: ast.FunctionDef | ast.Lambda) -> None:
        for part in [ast.Return(tree.body)] if isinstance(tree, ast.Lambda) else tree.body:
            self.visit(part)

    def generic_visit(self, node: ast.AST) -> _Value:
        """Finds the special cases that syntax shows. Any other node depends on its parts."""
        for test in _tests(node):
            self._refuse(test, self.visit(test))
        return _derived([self.visit(part) for part in ast.iter_child_nodes(node)])

    # Names, and what is stored under them.

    def visit_Name(self, node: ast.Name) -> _Value:
        name, function = node.id, self._function
        if name in self._locals:
            return self._review.read(self._code, name)
        if name in self._code.co_freevars:
            cell = (function.__closure__ or ())[self._code.co_freevars.index(name)]
            found = self._review.look_up(lambda: cell.cell_contents)
        else:
            found = self._review.look_up(
                lambda: function.__globals__.get(name, getattr(builtins, name, None))
            )
        return _join([_Value(objects=(found,)), self._review.read(None, name)])

    def visit_Attribute(self, node: ast.Attribute) -> _Value:
        owner, name = self.visit(node.value), node.attr
        stored = self._review.read(None, name)
        if not owner.depends:
            return _join([stored, *(self._attribute(each, name) for each in owner.objects)])
        if name in _SAME_FOR_ALL_BOARDS or (name in _SIZES and owner.depends < _Depends.SIZE):
            return _Value()
        if name == "current_state" or _is_standard(name):
            return _derived([owner, stored])
        # This is the likes of `availables`, or a method of the user's own that cannot be found.
        return _Value(_Depends.SIZE, _elements(owner))

    def visit_Subscript(self, node: ast.Subscript) -> _Value:
        surplus = self._surplus.get(getattr(node.value, "id", ""))
        if surplus and getattr(node.slice, "value", None) == 0:
            return surplus[0]  # This is how a decorator finds `self`.
        table, index = self.visit(node.value), self.visit(node.slice)
        if not isinstance(node.ctx, ast.Load):
            self._refuse(node, table, index)
        elif not table.depends:
            self._refuse(node, index)
        return _Value(_derived([table, index]).depends, _elements(table))

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> _Value:
        value: _Value = self.visit(node.value) if node.value else _Value(objects=())
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._assign(target, value)
        return value

    visit_AnnAssign = visit_NamedExpr = visit_Assign  # noqa: N815

    def visit_AugAssign(self, node: ast.AugAssign) -> _Value:
        self._assign(node.target, _derived([self.visit(node.value)]))
        return _Value()

    def visit_withitem(self, node: ast.withitem) -> _Value:
        if node.optional_vars:
            self._assign(node.optional_vars, _derived([self.visit(node.context_expr)]))
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> _Value:
        source = getattr(node, "module", None)
        for alias in node.names:
            name = alias.name if source or alias.asname else alias.name.partition(".")[0]
            found = sys.modules.get(source or name, _UNKNOWN)
            found = getattr(found, name, _UNKNOWN) if source else found
            self._write(alias.asname or name, _Value(objects=(found,)))
        return _Value()

    visit_ImportFrom = visit_Import  # noqa: N815

    def visit_Return(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> _Value:
        value = self.visit(node.value) if node.value else _Value()
        self._review.write(self._code, "return", _join([value, self._repeats]))
        return _Value()

    visit_Yield = visit_YieldFrom = visit_Return  # noqa: N815

    # Control flow.

    def visit_Compare(self, node: ast.Compare) -> _Value:
        is_last_move = getattr(node.left, "attr", None) == "last_move" and len(node.ops) == 1
        if not (is_last_move and ast.unparse(node).partition("last_move ")[2] in _TESTS_FOR_A_ROOT):
            self._refuse(node, self.generic_visit(node))
        return _Value()

    def visit_IfExp(self, node: ast.IfExp) -> _Value:
        self._refuse(node.test, self.visit(node.test))
        return _join([self.visit(node.body), self.visit(node.orelse)])

    def visit_For(self, node: ast.For | ast.comprehension) -> _Value:
        items, outer = self.visit(node.iter), self._repeats
        self._assign(node.target, _Value(items.depends, _elements(items)))
        if items.depends == _Depends.SIZE:
            self._repeats = _Value(_Depends.SIZE, ())
        self.generic_visit(node)
        self._repeats = outer
        return _derived([items])

    def visit_comprehension(self, node: ast.comprehension) -> _Value:
        self._locals |= {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
        return self.visit_For(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> _Value:
        """An inner function is read as a part of this one, as if it were given the board."""
        for part in ast.walk(node):
            if isinstance(part, ast.arg):
                self._locals.add(part.arg)
                self._write(part.arg, _Value(_Depends.SIZE, (_BOARD,)))
            elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                self._locals.add(part.id)
        self.read_body(node)
        value = _Value(_Depends.SIZE, (_LOCAL_FUNCTION,))
        self._write(getattr(node, "name", "<lambda>"), value)
        return value

    visit_Lambda = visit_FunctionDef  # noqa: N815

    # Calls.

    def visit_Call(self, node: ast.Call) -> _Value:
        callee, is_method = self.visit(node.func), isinstance(node.func, ast.Attribute)
        if _has(callee, super):
            return self._super()
        arguments, keywords = self._arguments(node)
        given = [*arguments, *keywords.values()]
        inputs, results = _derived([callee, *given]), []
        for each in callee.objects:
            if each is _UNKNOWN or (each is _DATA and not is_method):
                self._refuse(node, inputs)  # There is no telling what it does.
                results.append(_Value(objects=(_UNKNOWN,)))
            elif each is _LOCAL_FUNCTION:
                results.append(inputs)
            elif each is _DATA or (callable(each) and _is_library(_undecorated(each))):
                results.append(self._library_call(node, each, inputs, given))
            elif callable(each):
                results.append(self._review.call(each, arguments, keywords))
        return _join(results)

    def _library_call(
        self, node: ast.Call, callee: Any, inputs: _Value, given: list[_Value]
    ) -> _Value:
        name = getattr(callee, "__name__", None) or getattr(node.func, "attr", "")
        name = name.strip("_")
        if is_module(owner := getattr(callee, "__self__", None)) and not inputs.depends:
            return _Value(objects=(owner,))  # as from `eval()` or `to(device)`
        if name in _SAME_FOR_ALL_BOARDS or (name in _SIZES and inputs.depends < _Depends.SIZE):
            return _Value()
        is_relu = name == "maximum" and ast.unparse(node).endswith((", 0)", ", 0.0)"))
        is_choice = (callee is max or callee is min) and len(given) > 1
        if (name in _SELECTING and not is_relu) or is_choice:
            self._refuse(node, inputs)
        if name in _STORING and isinstance(node.func, ast.Attribute):
            self._store(node.func.value, _derived(given), keeps_count=name in ("append", "copy"))
        for each in _join(given).objects:  # It may call what it is given, as `map` does.
            if isinstance(each, FunctionType | MethodType):
                self._review.call(each, [], {"*": inputs})
        return inputs

    def _store(self, container: ast.expr, item: _Value, *, keeps_count: bool) -> None:
        """`keeps_count`: whether the container's new size is the same whatever the item is."""
        if item.depends and not any(map(inspect.ismodule, self.visit(container).objects)):
            self._assign(container, _Value(item.depends if keeps_count else _Depends.SIZE, ()))

    def _arguments(self, node: ast.Call) -> tuple[list[_Value], dict[str, _Value]]:
        arguments: list[_Value] = []
        unpacked = [self.visit(each.value) for each in node.keywords if each.arg is None]
        for each in node.args:
            if not isinstance(each, ast.Starred):
                arguments.append(self.visit(each))
            elif isinstance(each.value, ast.Name) and each.value.id in self._surplus:
                arguments += self._surplus[each.value.id]
            else:
                unpacked.append(self.visit(each.value))
        keywords = {each.arg: self.visit(each.value) for each in node.keywords if each.arg}
        return arguments, keywords | ({"*": _derived(unpacked)} if unpacked else {})

    def _super(self) -> _Value:
        (kind, *_) = self.visit(ast.Name("__class__")).objects
        owners = [each for each in self._first.objects if kind in type(each).__mro__]
        return _Value(objects=tuple(super(kind, each) for each in owners) or (_UNKNOWN,))

    def _attribute(self, owner: Any, name: str) -> _Value:
        if owner is _DATA or owner is _UNKNOWN:
            return _Value(objects=(owner,))
        getter = getattr(type(owner), name, None)
        if isinstance(getter, property) and not _is_library(getter.fget):
            return self._review.call(getter.fget, [_Value(objects=(owner,))], {})
        return _Value(objects=(self._review.look_up(lambda: getattr(owner, name)),))

    def _assign(self, target: ast.expr, value: _Value) -> None:
        value = _join([value, self._repeats])
        if isinstance(target, ast.Name):
            self._write(target.id, value)
        elif isinstance(target, ast.Attribute):
            self._review.write(None, target.attr, value)
        elif isinstance(target, ast.Subscript):
            self._refuse(target, self.visit(target), value)
        elif isinstance(target, ast.Tuple | ast.List | ast.Starred):
            for part in [target.value] if isinstance(target, ast.Starred) else target.elts:
                self._assign(part, _Value(value.depends, _elements(value)))

    def _write(self, name: str, value: _Value) -> None:
        self._review.write(self._code if name in self._locals else None, name, value)

    def _refuse(self, node: ast.expr | ast.stmt, *values: _Value) -> None:
        """Records `node` as a special case, if any of the values depends on the board."""
        if _derived(values).depends and not self._review.special_case:
            text = ast.unparse(node).partition("\n")[0]
            place = f"{Path(self._code.co_filename).name}, line {node.lineno}"
            self._review.special_case = f"`{text:.60}` in {place}"


def _tests(node: ast.AST) -> list[Any]:
    """The parts of a node that decide what runs next, or that are rounded to a whole number."""
    match node:
        case ast.If(test=test) | ast.While(test=test) | ast.Assert(test=test):
            return [test]
        case ast.Match(subject=test) | ast.UnaryOp(op=ast.Not(), operand=test):
            return [test]
        case ast.BoolOp(values=[*tests, _]) | ast.comprehension(ifs=tests):
            return tests
        case ast.BinOp(op=ast.FloorDiv()):
            return [node.left, node.right]
        case ast.Try(handlers=[_, *_]):
            return [each for part in node.body for each in ast.walk(part) if type(each) is ast.Name]
    return []


def _is_library(thing: Any) -> bool:
    if isinstance(thing, MethodType | partial):
        return _is_library(thing.__func__ if isinstance(thing, MethodType) else thing.func)
    if isinstance(thing, FunctionType):
        module = thing.__globals__.get("__name__", "")
    elif isinstance(thing, type) or "cython" in type(thing).__name__:
        module = thing.__module__ or ""
    else:
        module = type(thing).__module__
    return module.partition(".")[0] in _LIBRARIES


def _undecorated(function: Any) -> Any:
    """What a library's decorator holds, such as the method under `@torch.no_grad()`."""
    return inspect.unwrap(function, stop=lambda outer: not _is_library(outer))


def _is_standard(attribute: str) -> bool:
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return any(hasattr(kind, attribute) for kind in (np.ndarray, tensor, list, dict))


def _elements(container: _Value) -> tuple[Any, ...]:
    """What comes out of the user's own containers could be anything, such as a function."""
    return (_DATA,) if all(each is _DATA for each in container.objects) else (_DATA, _UNKNOWN)


def _has(value: _Value, wanted: object) -> bool:
    return any(each is wanted for each in value.objects)


def _identity(thing: Any) -> object:
    """Equal for the same object, and for bound methods and `super()`s that are made anew."""
    if isinstance(thing, super):
        return id(thing.__thisclass__), id(thing.__self__)  # type: ignore[attr-defined]
    return thing if isinstance(thing, MethodType | BuiltinMethodType) else id(thing)
