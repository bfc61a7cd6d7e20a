"""Builds the manual with MkDocs, after putting the generated reference in place of each page's markers.

Usage, inside `meson devenv`: build_site.py FOLDER
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from reference import GENERATORS, ROOT

MARKER = re.compile(r"^<!-- generated: (\w+) ?(.*?) -->$", re.MULTILINE)
LOCAL_LINK = re.compile(r"(?<=\]\()(?!\w+://)[^)#\s]+")
INDEX = "docs/README.md"


def expanded(page: Path) -> str:
    return MARKER.sub(lambda found: "\n".join(GENERATORS[found[1]](*found[2].split())), page.read_text())


def add_page(page: Path, folder: Path) -> None:
    """The files that it links to come along. Sources get the ending .txt, so that browsers show them."""

    def add_target(link: re.Match[str]) -> str:
        target = (page.parent / link[0]).resolve()
        if target.suffix == ".md":
            return link[0]
        ending = "" if target.is_relative_to(ROOT / "docs") else ".txt"
        copy = folder / f"{target.relative_to(ROOT)}{ending}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(target, copy)
        return link[0] + ending

    text = LOCAL_LINK.sub(add_target, expanded(page))
    copy = folder / page.relative_to(ROOT)
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(text)


def navigation() -> list[object]:
    """A group for each section of the index, with the pages that the section links to."""
    groups: list[object] = [{"Home": "README.md"}, {"Contents": INDEX}]
    for section in (ROOT / INDEX).read_text().split("\n## ")[1:]:
        pages = [os.path.normpath(f"docs/{link}") for link in LOCAL_LINK.findall(section)]
        groups.append({section.splitlines()[0]: list(dict.fromkeys(pages))})
    return groups


def main(site: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pages, settings = Path(scratch, "pages"), Path(scratch, "mkdocs.yml")
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
            add_page(page, pages)
        common = ROOT / "pipelines/manual/mkdocs.yml"
        shutil.copy(common.with_name("site.css"), pages)
        settings.write_text(json.dumps({"INHERIT": str(common), "docs_dir": "pages", "nav": navigation()}))
        built = Path(scratch, "site")
        # MkDocs empties the folder that it builds in, so it is not given the user's.
        subprocess.run(["mkdocs", "build", "--strict", "-f", settings, "-d", built], check=True)
        shutil.copytree(built, site, dirs_exist_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
