"""Runs clang-tidy on the build's translation units, skipping those that have passed unchanged.

A pass is remembered outside the tree, under a hash of the tool, its settings, the compiler flags and the text
of the unit with all it includes. Paths in the hash are relative, so another clone finds the same entries.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sluice-lint"


@dataclass
class Unit:
    build: Path
    source: str  # relative to the build folder
    flags: list[str]

    @property
    def path(self) -> Path:
        return (self.build / self.source).resolve()

    def run(self, *command: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(command, cwd=self.build, capture_output=True, check=False)


def read_units(build: Path) -> list[Unit]:
    """One unit for each of our own sources, with only the flags that change its meaning."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = re.sub(r"(?<= )-isystem ", "-isystem", entry["command"])
        flags = [w for w in shlex.split(command) if re.match(r"-(I|isystem|D|U|std=|m|pthread)", w)]
        unit = Unit(build, entry["file"], flags)
        if unit.path.is_relative_to(ROOT) and not unit.path.is_relative_to(build):
            units[unit.path] = unit
    return list(units.values())


def fingerprint(unit: Unit, settings: bytes) -> str | None:
    """None if the unit does not preprocess. Comments are kept, because NOLINT is one."""
    text = unit.run("g++", "-E", "-P", "-C", "-fdirectives-only", *unit.flags, unit.source)
    if text.returncode != 0:
        return None
    flags = " ".join(unit.flags).replace(str(ROOT), "").encode()
    return hashlib.sha256(b"\0".join([settings, flags, text.stdout])).hexdigest()


def passes(unit: Unit, settings: bytes) -> bool:
    key = fingerprint(unit, settings)
    if key and (PASSES / key).exists():
        return True
    start = time.monotonic()
    result = unit.run(CLANG_TIDY, "--quiet", unit.source, "--", *unit.flags)
    print(f"clang-tidy {unit.path.relative_to(ROOT)} ({time.monotonic() - start:.0f} s)", flush=True)
    if result.returncode != 0:
        print((result.stdout + result.stderr).decode(errors="replace"), flush=True)
    elif key:
        (PASSES / key).touch()
    return result.returncode == 0


def main(build: str, *files: str) -> int:
    units = {unit.path: unit for unit in read_units(Path(build))}
    sources = [Path(file).resolve() for file in files]
    strays = [source for source in sources if source not in units]
    for source in strays:
        print(f"{source} is in no build target, so it cannot be checked")

    PASSES.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output([CLANG_TIDY, "--version"]).splitlines()[0]
    settings += (ROOT / ".clang-tidy").read_bytes()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda s: passes(units[s], settings), [s for s in sources if s in units]))
    return int(bool(strays) or not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
