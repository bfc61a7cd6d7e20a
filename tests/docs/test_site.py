"""The site that scripts/manual builds."""

import functools
import json
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.ids, self.links = set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.ids |= {value for name, value in attrs if name == "id"}
        self.links += [value for name, value in attrs if name in ("href", "src")]


def broken_links(site):
    read = functools.cache(Page)
    for path in sorted(set(site.rglob("*.html")) - {site / "404.html"}):
        for link in map(urlsplit, read(path).links):
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            if not link.scheme and not (
                target.exists() and (not link.fragment or unquote(link.fragment) in read(target).ids)
            ):
                yield f"{path.name}: {link.geturl()}"


@pytest.fixture(scope="module")
def site(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    builder = ["/usr/bin/python3", ROOT / "pipelines/manual/build_site.py", folder]
    subprocess.run(["meson", "devenv", "-C", build_dir, *builder], check=True)
    return folder


@pytest.fixture(scope="module")
def searchable(site):
    """searchable("cli.html#sluice-run") gives the text that the search has for places that begin so."""
    entries = json.loads((site / "search/search_index.json").read_text())["docs"]
    return lambda place: " ".join(
        f"{entry['title']} {entry['text']}"
        for entry in entries
        if entry["location"].startswith(f"docs/reference/{place}")
    )


def test_every_link_and_anchor_exists(site):
    assert list(broken_links(site)) == []


def test_every_property_is_there(searchable, gst_env):
    def inspect(name):
        command = ["env", *map("=".join, gst_env.items()), "gst-inspect-1.0", name]
        return subprocess.check_output(command, text=True)

    inherited = {"name", "parent", "blocksize", "num-buffers", "typefind", "do-timestamp"}
    elements = re.findall(r"(?m)^  (sluice\w+):", inspect("sluice"))
    assert "sluicedetect" in elements
    for element in elements:
        names = re.findall(r"(?m)^  ([a-z-]+) *: .*\n +flags:", inspect(element))
        assert set() < set(names) - inherited <= set(searchable(f"properties.html#{element}").split())


def test_every_flag_is_there(searchable, sluice):
    commands = re.findall(r"(?m)^  ([a-z]+) ", sluice("--help").stdout)
    assert "process" in commands
    for command in commands:
        text = searchable(f"cli.html#sluice-{command}")
        flags = re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", sluice(command, "--help").stdout)
        assert text
        assert [flag for flag in flags if flag not in text] == ["--help"]


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("python-api", ["Analyser", "to_supervision", "class_masks", "register_decoder"]),
        ("cpp-api", ["add_stage", "sluice_buffer_get_results"]),
        ("records", ["runners_up"]),
        ("descriptions", ["unclip-ratio"]),
        ("site-file", ["quota-mb"]),
        ("catalogue", ["yolox-nano", "Apache-2.0"]),
        ("families", ["yolov5-p6-raw", "BlazeFace"]),
        ("ops", ["GridSample", "DEPTHWISE_CONV_2D"]),
    ],
)
def test_the_search_finds_the_reference(searchable, page, words):
    assert [word for word in words if word not in searchable(f"{page}.html")] == []


def test_the_check_of_links_can_fail(tmp_path):
    (tmp_path / "a.html").write_text('<a id="x" href="#x"></a><a href="#y"></a><img src="gone.png">')
    assert list(broken_links(tmp_path)) == ["a.html: #y", "a.html: gone.png"]
