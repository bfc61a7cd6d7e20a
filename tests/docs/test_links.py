"""Every link, anchor and repository path that the manual or the sources name must exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = ("core", "devices", "docs", "elements", "pipelines", "scripts", "subprojects", "tests", ".ci")

FENCED_CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^)\s]+)\)")
PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*-]*")
# The compiler checks includes, and some name generated files.
INCLUDE = re.compile(r"^#\s*include.*", re.MULTILINE)
# A part in capitals, as in devices/NAME, stands for any name.
PLACEHOLDER = re.compile(r"/[A-Z]+(/.*|\.(?!md)\w+)?$")
# These are in an app's tree, not in ours.
FOREIGN_PATHS = {"subprojects/sluice"}


def prose(page):
    return FENCED_CODE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links(page):
    """Each link's text, the file that it names, and its anchor."""
    for link in LINK.findall(prose(page)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            yield link, (page.parent / name).resolve() if name else page, anchor


def broken_links(page):
    return [
        link
        for link, target, anchor in local_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def missing_paths(text):
    paths = {PLACEHOLDER.sub("", path.rstrip(".")) for path in PATH.findall(INCLUDE.sub("", text))}
    return sorted(path for path in paths - FOREIGN_PATHS if not any(ROOT.glob(path.rstrip("/"))))


def sources(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*"))
    return [file for file in files if file.is_file() and file.suffix != ".pyc"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_and_paths_exist(page):
    assert broken_links(page) == []
    if page.name != "CHANGELOG.md":  # it also says where things used to be
        assert missing_paths(page.read_text()) == []


def test_paths_in_messages_and_comments_exist():
    texts = {file: file.read_text() for file in sources("core", "devices", "elements", "pipelines")}
    # These also name what is built, and files that tests make up.
    for file in sources("scripts", "tests", ".ci"):
        texts[file] = " ".join(re.findall(r"\b(?:docs|scripts)/\S+", file.read_text(errors="replace")))
    del texts[Path(__file__)]
    missing = {str(file): paths for file, text in texts.items() if (paths := missing_paths(text))}
    assert missing == {}


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target for _, target, _ in local_links(index)}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md") if page != index} <= listed


def test_what_is_broken_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `[input]` table\n[a](#the-input-table) [b](#other) [c](page.md) [d](gone.md#x)\n")
    assert broken_links(page) == ["#other", "gone.md#x"]
    text = "Run scripts/test, see docs/gone.md. Add devices/NAME/ or core/gone/NAME.cpp."
    assert missing_paths(text) == ["core/gone", "docs/gone.md"]
