"""Whatever points into the manual leads somewhere."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_relative_link_has_its_file_and_heading(page):
    links = re.findall(r'(?:href|src)="([^":]+)"', MarkdownIt().render(page.read_text()))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_each_page_that_a_comment_names_exists():
    patterns = ("Makefile", "docker-compose*.yml", "deploy/**/*", "exporter/**/*.py", "tests/**/*.py")
    files = filter(Path.is_file, (file for pattern in patterns for file in ROOT.glob(pattern)))
    named = {name for file in files for name in re.findall(r"(?<!/)docs/[\w-]+\.md", file.read_text(errors="replace"))}
    assert [name for name in named if not (ROOT / name).exists()] == []
