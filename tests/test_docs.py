"""Runs the ```python blocks of each page, in order, and checks its commands and its links."""

import re
import shlex
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

import pytest
import typer.main

import pymcts
from pymcts.cli.app import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def blocks(page, *languages):
    found = FENCED.findall(page.read_text("utf-8"))
    return "\n".join(text for language, text in found if language in languages)


def commands(page):
    """The lines to type into a shell. One with [BRACKETS] or ... is a synopsis."""
    lines = blocks(page, "", "sh").replace("\\\n", " ").splitlines()
    typed = [line for line in lines if re.match(r"(pymcts|python|pytest) ", line)]
    return [shlex.split(line, True) for line in typed if not re.search(r" \[|\.\.\.", line)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def each_page(wanted=bool):
    return pytest.mark.parametrize("page", list(filter(wanted, PAGES)), ids=lambda page: page.name)


@each_page(lambda page: blocks(page, "python"))
def test_the_code_runs(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(blocks(page, "python"), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_page(commands)
def test_commands_use_options_and_files_that_exist(page):
    """They take minutes, or a person, so they are parsed and not run."""
    for program, *words in commands(page):
        for file in re.findall(
            r"\b(?:benchmarks|examples|tests)/[\w/]+\.(?:py|cpp|toml)", str(words)
        ):
            assert (ROOT / file).exists()
        if program == "pymcts":
            command = typer.main.get_command(build_app())
            while words and words[0] in getattr(command, "commands", ()):
                command = command.commands[words.pop(0)]
            assert not hasattr(command, "commands") or words[0].startswith("--"), words
            command.make_parser(typer.Context(command)).parse_args(words)


def test_one_page_lists_every_public_name_and_no_other():
    listed = set()
    for section in (ROOT / "docs" / "names.md").read_text("utf-8").split("\n## ")[1:]:
        package = import_module(section.split("`")[1])
        names = re.findall(r"`(\w+)`", " ".join(re.findall(r"\[(.*?)\]\(", section)))
        assert set(names) <= set(package.__all__)
        listed |= {id(getattr(package, name)) for name in names}
    source = Path(pymcts.__file__).parent
    for file in source.rglob("__init__.py"):
        package = import_module(".".join(file.parent.relative_to(source.parent).parts))
        exported = getattr(package, "__all__", ())
        assert not [name for name in exported if id(getattr(package, name)) not in listed]


def test_the_version_is_the_installed_one():
    assert pymcts.__version__ == metadata.version("pymcts")


def test_the_tutorial_writes_the_game_of_its_example():
    written = blocks(ROOT / "docs" / "tutorial.md", "python")
    _, _, example = (ROOT / "examples" / "capture_go.py").read_text().split('"""', 2)
    assert written.split() == example.split()


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [
        page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme
    ]


@each_page()
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists()
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"
