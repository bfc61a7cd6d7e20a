"""Prints the Ninja targets that one test suite needs: Meson 1.0 would build the tests of every suite."""

import json
import os
import sys
from pathlib import Path


def main(build: str, suite: str) -> None:
    info = Path(build) / "meson-info"
    tests = json.loads((info / "intro-tests.json").read_text())
    needed = {target for test in tests if f"sluice:{suite}" in test["suite"] for target in test["depends"]}
    for target in json.loads((info / "intro-targets.json").read_text()):
        if target["id"] in needed:
            print(os.path.relpath(target["filename"][0], build))


if __name__ == "__main__":
    main(*sys.argv[1:])
