"""The manual's links, Python names and command-line options all exist."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest
import typer

from stoplab.cli import application

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
KAFKA_TOPICS = {"stoplab.events.v1", "stoplab.counts.v1"}
# Options of scripts and other programs, which the prose shows without their command.
FOREIGN_OPTIONS = {"--yes", "--shell", "--stop", "--megabytes", "--links", "--train", "--executor-memory", "--conf"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def options():
    """Each verb's options."""
    return {
        verb: {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        for verb, command in typer.main.get_command(application()).commands.items()
    }


def prose(page):
    return BLOCK.sub("", page.read_text())


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text()) if language in languages]


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    targets = [target.partition("#") for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


@every_page
def test_links_resolve(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(PAGES[0])}


@every_page
def test_python_names_exist(page):
    names = set(re.findall(r"(?<![\w./])stoplab(?:\.\w+)+", page.read_text())) - KAFKA_TOPICS
    for code in blocks(page, "python"):
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
    assert sorted(name for name in names if not exists(name)) == []


def test_the_names_in_the_api_table_exist():
    table = prose(ROOT / "docs/python.md").split("\n## ")[0]
    names = [name for row in table.splitlines() if row.startswith("|") for name in re.findall(r"`(\w+)`", row)]
    assert names and [name for name in names if not exists(f"stoplab.{name}")] == []


@every_page
def test_commands_use_their_verbs_options(page, options):
    wrong = []
    for line in code_spans(page) + "".join(blocks(page, "sh", "console")).splitlines():
        command = re.split(r" # | -- ", line)[0]  # without a comment, or arguments for another program
        if found := re.search(r"(?:^|[$|&] )stoplab ([a-z]+)(.*)", command) or re.match(
            rf"({'|'.join(options)})( .*)", command
        ):
            verb, rest = found.groups()
            if verb not in options or not set(OPTION.findall(rest)) <= options[verb]:
                wrong.append(line)
    assert wrong == []


@every_page
def test_options_shown_alone_belong_to_some_verb(page, options):
    shown = {option for span in code_spans(page) if span.startswith("--") for option in OPTION.findall(span)}
    assert shown - FOREIGN_OPTIONS - set().union(*options.values()) == set()
