"""The manual against the code."""

import re
import shlex

import pytest
from django.core.management import get_commands, load_command_class

from tests.support.site import ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
LISTING = PAGES[ROOT / "docs/commands.md"]


def list_anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_resolve_and_commands_parse(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists() and anchor in list_anchors(PAGES.get(target, "")), (name, anchor)
    for line in re.findall(r"^(?:\$ )?qrelab (.*)", PAGES[page].replace("\\\n", ""), re.MULTILINE):
        name, *arguments = shlex.split(re.split(r" [>|] ", line)[0], comments=True)
        load_command_class(get_commands()[name], name).create_parser("qrelab", name).parse_args(arguments)


def test_the_readme_lists_every_page():
    unlisted = [
        path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in PAGES[ROOT / "README.md"]
    ]
    assert unlisted == []


def test_every_command_and_setting_is_listed():
    commands = {path.stem for path in ROOT.glob("*/management/commands/[a-z]*.py")}
    assert set(re.findall(r"\[`(\w+)`\]", LISTING)) == commands
    packages = [path.parent for path in ROOT.glob("*/management")] + [ROOT / "jobs"]
    source = "".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    passed_between_processes = {"QRELAB_BANNER"}
    assert set(re.findall(r"QRELAB_\w+", source)) - passed_between_processes == set(
        re.findall(r"QRELAB_\w+", LISTING)
    )
