"""Checks that each folder of the product includes only the folders above it. Usage: check_includes.py ROOT"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and the rows above its own. "devices/*" is any folder there that no row names.
ROWS = [
    ["core/base"],
    ["core/graph", "core/frame"],
    ["core/import"],
    ["core/program"],
    ["core/compiler"],
    ["core/runtime"],
    ["core/media"],
    ["devices/cuda", "devices/host"],
    ["devices/*"],
    ["devices"],  # its loose files: the list of devices
    ["devices/usb/daemon"],
    ["elements/pictures", "elements/drawing"],
    ["elements/meta"],
    ["elements/base"],
    ["elements/*"],
    ["elements/plugin"],
    ["elements/loader"],
    ["pipelines/library"],
    ["pipelines/run", "pipelines/process", "pipelines/examples"],
    ["pipelines/cli"],
]
ROW_OF = {folder: number for number, row in enumerate(ROWS) for folder in row}

# The only includes within a row.
SIDEWAYS = {
    ("core/frame", "core/graph"),
    ("devices/lowpower", "devices/cpu"),
    ("devices/usb", "devices/cpu"),
}

# (the folders, what they must not include, why)
FORBIDDEN = [
    (
        ("core/", "devices/"),
        ("gst/", "glib", "gio/", "opencv"),
        "the core and the devices build without GStreamer and OpenCV",
    ),
    (("elements/pictures/", "elements/drawing/"), ("gst/",), "pictures and drawing work without GStreamer"),
    (("pipelines/run/",), ("elements/publish/brokers/",), "brokers are reached only through sluicepublish"),
]

PRODUCT = ("core", "devices", "elements", "pipelines")
PUBLIC_HEADERS = ("elements/meta/include", "pipelines/library/include")
SOURCE_SUFFIXES = {".c", ".cpp", ".h", ".hpp"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def place_of(path: str) -> tuple[str, int] | None:
    """The folder of ROWS that holds a file, and its row."""
    parts = path.split("/")
    names = ["/".join(parts[:depth]) for depth in range(len(parts) - 1, 0, -1)]
    for name in names:
        if name in ROW_OF:
            return name, ROW_OF[name]
        if name.count("/") == 1 and f"{parts[0]}/*" in ROW_OF:
            return name, ROW_OF[f"{parts[0]}/*"]
    return None


def resolve(root: Path, source: str, header: str) -> str:
    """A header's path from the root, however it is spelt. Any other library's stays as it is."""
    for folder in (os.path.dirname(source), *PUBLIC_HEADERS):
        if (root / folder / header).is_file():
            return os.path.normpath(f"{folder}/{header}")
    return header


def objection(source: str, header: str) -> str | None:
    for folders, prefixes, reason in FORBIDDEN:
        if source.startswith(folders) and header.startswith(prefixes):
            return reason
    if header.split("/")[0] not in (*PRODUCT, "tests"):
        return None
    own, other = place_of(source), place_of(header)
    if own is None or other is None:
        return f"{header if own else source} is in no folder of the table"
    if own == other or other[1] < own[1] or (own[0], other[0]) in SIDEWAYS:
        return None
    return f"{other[0]} is not above {own[0]}"


def faults(root: Path) -> Iterator[str]:
    for path in sorted(path for folder in PRODUCT for path in (root / folder).rglob("*")):
        source = path.relative_to(root).as_posix()
        if path.suffix not in SOURCE_SUFFIXES:
            continue
        if path.parent == root / "core/media":
            yield f"{source}: core/media holds only folders"
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and (why := objection(source, resolve(root, source, match[1]))):
                yield f"{source}:{number}: includes {match[1]}, but {why}"


def main(root: str) -> int:
    found = list(faults(Path(root)))
    for fault in found:
        print(fault)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
