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
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from pymcts.compat.dependence import (
    BOARD,
    DATA,
    LOCAL_FUNCTION,
    SAME_FOR_ALL_BOARDS,
    SELECTING,
    SIZES,
    STORING,
    UNKNOWN,
    Depends,
    Value,
    derived,
    elements,
    has,
    identity,
    is_library,
    is_standard,
    join,
    undecorated,
)
from pymcts.compat.shortcuts import definition, fingerprint, is_module

# Only the empty board has no last move, and the wrapper itself always answers for a root.
_TESTS_FOR_A_ROOT = "> -1", "== -1", "!= -1", ">= 0", "< 0"
_MOST_OBJECTS = 32  # for one name; `path = path.parent` would add new ones for ever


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
        self._variables: dict[tuple[CodeType | None, str], Value] = {}
        """Attributes and globals have no code, and are told apart only by name."""
        self._changed = True
        while self._changed and not self.special_case:
            self._changed = False
            self._entered: set[tuple[int, CodeType]] = set()
            self._lookups.clear()
            self.call(wrapper, [Value(Depends.CONTENTS, (BOARD,))], {})

    def covers(self, wrapper: Any, net: Any) -> bool:
        """Whether the findings hold for these two: no function that was read has been replaced."""
        pairs = [(wrapper, self._wrapper), (net, self._net)]
        pairs += [(look_up(), found) for look_up, found in self._lookups]
        return all(identity(now) == identity(before) for now, before in pairs)

    def call(self, callee: Any, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """Follows a call of a real object, and returns its result."""
        result = derived([*arguments, *keywords.values()])
        if self._is_net(callee):
            return result
        if isinstance(callee, MethodType):
            if callee.__name__ == "forward" and self._is_net(callee.__self__):
                return result
            owner = Value(objects=(callee.__self__,))
            return self.call(callee.__func__, [owner, *arguments], keywords)
        if isinstance(callee, partial):
            bound = [Value(objects=(each,)) for each in callee.args]
            named = {name: Value(objects=(each,)) for name, each in callee.keywords.items()}
            return self.call(callee.func, bound + arguments, named | keywords)
        if is_module(callee):
            return self.call(callee.forward, arguments, keywords)
        if is_library(callee):
            inner = getattr(callee, "__wrapped__", None)  # as under @torch.no_grad()
            return result if inner is None else self.call(inner, arguments, keywords)
        if isinstance(callee, FunctionType):
            if self._reproduced and fingerprint(callee) in self._reproduced:
                return result
            return self._enter(callee, arguments, keywords)
        if isinstance(callee, type):
            instance = Value(objects=(UNKNOWN,))
            self.call(callee.__init__, [instance, *arguments], keywords)  # type: ignore[misc]
            return Value(result.depends, instance.objects)
        if isinstance(getattr(callee, "__call__", None), MethodType):  # noqa: B004
            return self.call(callee.__call__, arguments, keywords)
        self.readable = False
        return result

    def read(self, code: CodeType | None, name: str) -> Value:
        return self._variables.get((code, name), Value(objects=()))

    def write(self, code: CodeType | None, name: str, value: Value) -> None:
        old = self.read(code, name)
        if len(old.objects) > _MOST_OBJECTS:
            value = Value(value.depends, (UNKNOWN,))
        new = self._variables[code, name] = join([old, value])
        self._changed |= (new.depends, len(new.objects)) != (old.depends, len(old.objects))

    def look_up(self, getter: Callable[[], Any]) -> Any:
        """Gets a global or an attribute, and remembers it unless it is plain data."""

        def attempt() -> Any:
            try:
                return getter()
            except Exception:  # The usual `args` raises KeyError for a missing attribute.
                return None

        found = attempt()
        if found is None or callable(found) or not is_library(found):
            self._lookups.append((attempt, found))
        elif isinstance(found, int | float | str) or hasattr(type(found), "shape"):
            return DATA
        return found

    def _is_net(self, candidate: Any) -> bool:
        return is_module(candidate) and (self._net is None or candidate is self._net)

    def _enter(
        self, function: FunctionType, arguments: list[Value], keywords: dict[str, Value]
    ) -> Value:
        code, given = function.__code__, derived([*arguments, *keywords.values()])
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
    """Reads one function. Visiting an expression gives its `Value`."""

    def __init__(self, review: WrapperReview, function: FunctionType) -> None:
        self._review, self._function, self._code = review, function, function.__code__
        self._locals = {*self._code.co_varnames, *self._code.co_cellvars}
        self._repeats = Value(objects=())
        """Whether the number of rounds of the loops that are open depends on the board."""
        self._first = Value()
        self._surplus: dict[str, list[Value]] = {}
        """What `*args` holds, so that a decorator can pass it on."""

    def bind_parameters(
        self, parameters: ast.arguments, arguments: list[Value], keywords: dict[str, Value]
    ) -> None:
        names = [each.arg for each in parameters.posonlyargs + parameters.args]
        last = zip(names[::-1], (self._function.__defaults__ or ())[::-1], strict=False)
        usual = dict(last) | (self._function.__kwdefaults__ or {})
        defaults = {name: Value(objects=(each,)) for name, each in usual.items()}
        stated = dict(zip(names, arguments, strict=False)) | keywords
        for name in names + [each.arg for each in parameters.kwonlyargs]:
            # The key "*" holds arguments that were unpacked, which may fill any other parameter.
            others = [each for each in (defaults.get(name), keywords.get("*")) if each]
            self._write(name, stated.get(name) or join(others))
        if parameters.vararg:
            self._surplus[parameters.vararg.arg] = arguments[len(names) :]
            self._write(parameters.vararg.arg, derived(arguments[len(names) :]))
        if parameters.kwarg:
            self._write(parameters.kwarg.arg, derived(keywords.values()))
        self._first = arguments[0] if arguments else Value()

    def read_body(self, tree: ast.FunctionDef | ast.Lambda) -> None:
        for part in [ast.Return(tree.body)] if isinstance(tree, ast.Lambda) else tree.body:
            self.visit(part)

    def generic_visit(self, node: ast.AST) -> Value:
        """Finds the special cases that syntax shows. Any other node depends on its parts."""
        for test in _tests(node):
            self._refuse(test, self.visit(test))
        return derived([self.visit(part) for part in ast.iter_child_nodes(node)])

    # Names, and what is stored under them.

    def visit_Name(self, node: ast.Name) -> Value:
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
        return join([Value(objects=(found,)), self._review.read(None, name)])

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        owner, name = self.visit(node.value), node.attr
        stored = self._review.read(None, name)
        if not owner.depends:
            return join([stored, *(self._attribute(each, name) for each in owner.objects)])
        if name in SAME_FOR_ALL_BOARDS or (name in SIZES and owner.depends < Depends.SIZE):
            return Value()
        if name == "current_state" or is_standard(name):
            return derived([owner, stored])
        # This is data such as `availables`, or a method of the user's own that cannot be found.
        return Value(Depends.SIZE, elements(owner))

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        surplus = self._surplus.get(getattr(node.value, "id", ""))
        if surplus and getattr(node.slice, "value", None) == 0:
            return surplus[0]  # This is how a decorator finds `self`.
        table, index = self.visit(node.value), self.visit(node.slice)
        if not isinstance(node.ctx, ast.Load):
            self._refuse(node, table, index)
        elif not table.depends:
            self._refuse(node, index)
        return Value(derived([table, index]).depends, elements(table))

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> Value:
        value: Value = self.visit(node.value) if node.value else Value(objects=())
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            self._assign(target, value)
        return value

    visit_AnnAssign = visit_NamedExpr = visit_Assign  # noqa: N815

    def visit_AugAssign(self, node: ast.AugAssign) -> Value:
        self._assign(node.target, derived([self.visit(node.value)]))
        return Value()

    def visit_withitem(self, node: ast.withitem) -> Value:
        if node.optional_vars:
            self._assign(node.optional_vars, derived([self.visit(node.context_expr)]))
        return self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Value:
        source = getattr(node, "module", None)
        for alias in node.names:
            name = alias.name if source or alias.asname else alias.name.partition(".")[0]
            found = sys.modules.get(source or name, UNKNOWN)
            found = getattr(found, name, UNKNOWN) if source else found
            self._write(alias.asname or name, Value(objects=(found,)))
        return Value()

    visit_ImportFrom = visit_Import  # noqa: N815

    def visit_Return(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> Value:
        value = self.visit(node.value) if node.value else Value()
        self._review.write(self._code, "return", join([value, self._repeats]))
        return Value()

    visit_Yield = visit_YieldFrom = visit_Return  # noqa: N815

    # Control flow.

    def visit_Compare(self, node: ast.Compare) -> Value:
        is_last_move = getattr(node.left, "attr", None) == "last_move" and len(node.ops) == 1
        if not (is_last_move and ast.unparse(node).partition("last_move ")[2] in _TESTS_FOR_A_ROOT):
            self._refuse(node, self.generic_visit(node))
        return Value()

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        self._refuse(node.test, self.visit(node.test))
        return join([self.visit(node.body), self.visit(node.orelse)])

    def visit_For(self, node: ast.For | ast.comprehension) -> Value:
        items, outer = self.visit(node.iter), self._repeats
        self._assign(node.target, Value(items.depends, elements(items)))
        if items.depends == Depends.SIZE:
            self._repeats = Value(Depends.SIZE, ())
        self.generic_visit(node)
        self._repeats = outer
        return derived([items])

    def visit_comprehension(self, node: ast.comprehension) -> Value:
        self._locals |= {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
        return self.visit_For(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> Value:
        """An inner function is read as a part of this one, as if it were given the board."""
        for part in ast.walk(node):
            if isinstance(part, ast.arg):
                self._locals.add(part.arg)
                self._write(part.arg, Value(Depends.SIZE, (BOARD,)))
            elif isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                self._locals.add(part.id)
        self.read_body(node)
        value = Value(Depends.SIZE, (LOCAL_FUNCTION,))
        self._write(getattr(node, "name", "<lambda>"), value)
        return value

    visit_Lambda = visit_FunctionDef  # noqa: N815

    # Calls.

    def visit_Call(self, node: ast.Call) -> Value:
        callee, is_method = self.visit(node.func), isinstance(node.func, ast.Attribute)
        if has(callee, super):
            return self._super()
        arguments, keywords = self._arguments(node)
        given = [*arguments, *keywords.values()]
        inputs, results = derived([callee, *given]), []
        for each in callee.objects:
            if each is UNKNOWN or (each is DATA and not is_method):
                self._refuse(node, inputs)  # There is no telling what it does.
                results.append(Value(objects=(UNKNOWN,)))
            elif each is LOCAL_FUNCTION:
                results.append(inputs)
            elif each is DATA or (callable(each) and is_library(undecorated(each))):
                results.append(self._library_call(node, each, inputs, given))
            elif callable(each):
                results.append(self._review.call(each, arguments, keywords))
        return join(results)

    def _library_call(
        self, node: ast.Call, callee: Any, inputs: Value, given: list[Value]
    ) -> Value:
        name = getattr(callee, "__name__", None) or getattr(node.func, "attr", "")
        name = name.strip("_")
        if is_module(owner := getattr(callee, "__self__", None)) and not inputs.depends:
            return Value(objects=(owner,))  # as from `eval()` or `to(device)`
        if name in SAME_FOR_ALL_BOARDS or (name in SIZES and inputs.depends < Depends.SIZE):
            return Value()
        is_relu = name == "maximum" and ast.unparse(node).endswith((", 0)", ", 0.0)"))
        is_choice = (callee is max or callee is min) and len(given) > 1
        if (name in SELECTING and not is_relu) or is_choice:
            self._refuse(node, inputs)
        if name in STORING and isinstance(node.func, ast.Attribute):
            self._store(node.func.value, derived(given), keeps_count=name in ("append", "copy"))
        for each in join(given).objects:  # It may call what it is given, as `map` does.
            if isinstance(each, FunctionType | MethodType):
                self._review.call(each, [], {"*": inputs})
        return inputs

    def _store(self, container: ast.expr, item: Value, *, keeps_count: bool) -> None:
        """`keeps_count`: whether the container's new size is the same whatever the item is."""
        if item.depends and not any(map(inspect.ismodule, self.visit(container).objects)):
            self._assign(container, Value(item.depends if keeps_count else Depends.SIZE, ()))

    def _arguments(self, node: ast.Call) -> tuple[list[Value], dict[str, Value]]:
        arguments: list[Value] = []
        unpacked = [self.visit(each.value) for each in node.keywords if each.arg is None]
        for each in node.args:
            if not isinstance(each, ast.Starred):
                arguments.append(self.visit(each))
            elif isinstance(each.value, ast.Name) and each.value.id in self._surplus:
                arguments += self._surplus[each.value.id]
            else:
                unpacked.append(self.visit(each.value))
        keywords = {each.arg: self.visit(each.value) for each in node.keywords if each.arg}
        return arguments, keywords | ({"*": derived(unpacked)} if unpacked else {})

    def _super(self) -> Value:
        (kind, *_) = self.visit(ast.Name("__class__")).objects
        owners = [each for each in self._first.objects if kind in type(each).__mro__]
        return Value(objects=tuple(super(kind, each) for each in owners) or (UNKNOWN,))

    def _attribute(self, owner: Any, name: str) -> Value:
        if owner is DATA or owner is UNKNOWN:
            return Value(objects=(owner,))
        getter = getattr(type(owner), name, None)
        if isinstance(getter, property) and not is_library(getter.fget):
            return self._review.call(getter.fget, [Value(objects=(owner,))], {})
        return Value(objects=(self._review.look_up(lambda: getattr(owner, name)),))

    def _assign(self, target: ast.expr, value: Value) -> None:
        value = join([value, self._repeats])
        if isinstance(target, ast.Name):
            self._write(target.id, value)
        elif isinstance(target, ast.Attribute):
            self._review.write(None, target.attr, value)
        elif isinstance(target, ast.Subscript):
            self._refuse(target, self.visit(target), value)
        elif isinstance(target, ast.Tuple | ast.List | ast.Starred):
            for part in [target.value] if isinstance(target, ast.Starred) else target.elts:
                self._assign(part, Value(value.depends, elements(value)))

    def _write(self, name: str, value: Value) -> None:
        self._review.write(self._code if name in self._locals else None, name, value)

    def _refuse(self, node: ast.expr | ast.stmt, *values: Value) -> None:
        """Records `node` as a special case, if any of the values depends on the board."""
        if derived(values).depends and not self._review.special_case:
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
