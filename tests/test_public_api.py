"""Holds the public names, signatures, settings and command-line flags to public_api.txt.

To accept a difference, run this file: python tests/test_public_api.py
"""

import dataclasses
import inspect
import re
import typing
from importlib import import_module, metadata
from pathlib import Path

import typer.main

import pymcts
from pymcts.cli.app import build_app

LISTING = Path(__file__).with_name("public_api.txt")
CONFIGS = {"train": "pymcts.training.config", "tsp train": "pymcts.tsp.config"}
PROTOCOLS = {"__call__", "__enter__", "__getitem__", "__iter__", "__len__", "__next__"}
# Users get these and never build them, so their constructors are free to change.
RESULTS = {
    *("CheckReport", "Episode", "SearchResult", "SearchStats", "Stepper", "Window", "Status"),
    *("GameRecord", "Match", "Standing", "Tournament", "Log", "Seat", "Solution"),
    *("Batch", "Line", "Node", "Tree"),
}


def listing():
    """A line for each promise, so that a compatible change only adds lines."""
    lines = [*python_names(), *flags("pymcts", typer.main.get_command(build_app()))]
    for command, module in CONFIGS.items():
        lines += settings(f"pymcts {command} --set ", import_module(module).TrainConfig)
    return lines


def python_names():
    root, homes = Path(pymcts.__file__).parent, {}
    for folder in sorted(file.parent for file in root.rglob("__init__.py")):
        package = import_module(".".join(folder.relative_to(root.parent).parts))
        for name in sorted(getattr(package, "__all__", ())):
            path, thing = f"{package.__name__}.{name}", getattr(package, name)
            if not callable(thing):
                yield f"{path} = {shown(thing)}"
            elif homes.setdefault(thing, path) != path:
                yield f"{path} is {homes[thing]}"
            elif not is_ours(thing):
                yield f"{path} is {thing.__module__}.{thing.__qualname__}"
            else:
                yield from (members if inspect.isclass(thing) else signature)(path, thing)


def members(path, kind):
    yield f"class {path}"
    if issubclass(kind, BaseException):
        yield from (f"{path} is caught as {base.__name__}" for base in kind.__mro__[1:-2])
    elif inspect.isfunction(kind.__init__) and kind.__name__ not in RESULTS:
        yield from signature(path, kind.__init__)
    for name in sorted({name for base in filter(is_ours, kind.__mro__) for name in own(base)}):
        member = getattr(kind, name, None)
        if inspect.isroutine(member) and hasattr(member, "__code__"):
            yield from signature(f"{path}.{name}", member)
        else:
            yield f"{path}.{name}"


def own(kind):
    """The public members that a class defines, and those that it sets on its instances."""
    assignments = re.findall(r"^ +(self\.[^=(\[\n]*)=", inspect.getsource(kind), re.M)
    assigned = re.findall(r"\bself\.(\w+)", " ".join(assignments))
    names = {*vars(kind), *inspect.get_annotations(kind), *assigned}
    return {name for name in names if not name.startswith("_") or name in PROTOCOLS}


def signature(path, function):
    fixed, optional = [], []
    for each in inspect.signature(function).parameters.values():
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={shown(each.default)}"
        if each.kind is each.KEYWORD_ONLY and default:
            optional.append(f"{path}(*, {each.name}{default})")
        elif each.kind is each.KEYWORD_ONLY:
            fixed.append(f"{each.name}=required")
        elif each.name != "self":
            fixed.append(f"{stars}{each.name}{default}")
    return [f"{path}({', '.join(fixed)})", *sorted(optional)]


def flags(path, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield " ".join([path, *(a.metavar if a.required else f"[{a.metavar}]" for a in arguments)])
    for each in command.params:
        details = [] if each.default is None else [f"(default {shown(each.default)})"]
        details += ["(required)"] * each.required + ["(repeats)"] * each.multiple
        kind = each.type_descriptor.annotation
        choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()
        for flag in [] if each in arguments else each.opts + each.secondary_opts:
            yield " ".join([path, flag, *([] if each.is_flag else ["VALUE", *details])])
            yield from (f"{path} {flag} {choice}" for choice in choices)
    for name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from sorted(flags(f"{path} {name}", subcommand))


def settings(prefix, table):
    hints = typing.get_type_hints(table)
    keys = getattr(table, "model_fields", None) or [each.name for each in dataclasses.fields(table)]
    for key in sorted(keys):
        yield prefix + key
        for inner in tables_in(hints[key]):
            yield from settings(f"{prefix}{key}.", inner)


def tables_in(annotation):
    if annotation is pymcts.CustomRule:  # which no run can store
        return []
    if hasattr(annotation, "model_fields") or dataclasses.is_dataclass(annotation):
        return [annotation]
    return [table for each in typing.get_args(annotation) for table in tables_in(each)]


def is_ours(thing):
    return thing.__module__.partition(".")[0] == "pymcts"


def shown(value):
    """The same on every system and in every process."""
    if inspect.isfunction(value):
        return value.__qualname__
    if dataclasses.is_dataclass(value) and value == type(value)():
        return f"{type(value).__name__}()"
    return repr(value.as_posix() if isinstance(value, Path) else value)


def differences(promised, found):
    removed, added = set(promised) - set(found), set(found) - set(promised)
    groups = {
        "Removed or changed, which breaks users' code. Undo it:": removed,
        "Added. If users need it, for good, run `python tests/test_public_api.py`:": added,
    }
    return "\n".join(
        "\n  ".join([heading, *sorted(lines)]) for heading, lines in groups.items() if lines
    )


def test_the_public_interface_is_the_listed_one():
    report = differences(LISTING.read_text().splitlines(), listing())
    assert not report, f"The public interface differs from {LISTING.name}.\n{report}"


def test_a_new_keyword_is_an_addition_and_a_new_default_a_broken_promise():
    def report(function):
        return differences(signature("f", lambda a, *, b=1: 0), signature("f", function))

    assert report(lambda a, *, b=1: 0) == ""
    assert report(lambda a, *, b=1, c=2: 0).startswith("Added")
    for changed in (lambda a, *, b=2: 0, lambda z, *, b=1: 0, lambda a, *, b=1, c: 0):
        assert report(changed).startswith("Removed or changed")


def test_the_version_is_the_installed_one():
    assert pymcts.__version__ == metadata.version("pymcts")


if __name__ == "__main__":
    LISTING.write_text("\n".join(dict.fromkeys(listing())) + "\n")
