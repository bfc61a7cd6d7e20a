"""Counts the cases that Meson and pytest ran, and prints one line for both."""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def googletest_cases(output: str) -> Counter[str]:
    outcomes = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
    marks = re.findall(r"^\[ +(OK|FAILED|SKIPPED) +\] .* \(\d+ ms\)$", output, re.MULTILINE)
    return Counter(outcomes[mark] for mark in marks)


def meson_cases(log: Path) -> Counter[str]:
    """A GoogleTest program counts as its cases; any other program, or a crash, as one."""
    total: Counter[str] = Counter()
    for line in log.read_text().splitlines():
        program = json.loads(line)
        outcome = {"OK": "passed", "SKIP": "skipped"}.get(program["result"], "failed")
        cases = googletest_cases(program.get("stdout") or "")
        if not cases or (outcome == "failed" and not cases["failed"]):
            cases[outcome] += 1
        total += cases
    return total


def pytest_cases(report: Path) -> Counter[str]:
    outcomes = {"failure": "failed", "error": "failed", "skipped": "skipped"}
    return Counter(
        next((outcomes[child.tag] for child in case if child.tag in outcomes), "passed")
        for case in ElementTree.parse(report).iter("testcase")
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meson_log", type=Path)
    parser.add_argument("pytest_reports", type=Path, nargs="+")
    parser.add_argument("--no-skips", action="store_true", help="fail if a case was skipped")
    arguments = parser.parse_args()

    cases = sum(map(pytest_cases, arguments.pytest_reports), meson_cases(arguments.meson_log))
    wrongly_skipped = arguments.no_skips and cases["skipped"] > 0
    if wrongly_skipped:
        print("No test may be skipped when SLUICE_TEST_DATA is set.")
    elif cases["skipped"]:
        print("Skipped tests need models and clips: run scripts/fetch-test-data, and set SLUICE_TEST_DATA.")
    print(f"{cases['passed']} passed, {cases['failed']} failed, {cases['skipped']} skipped")
    return int(wrongly_skipped or cases["failed"] > 0 or cases["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
