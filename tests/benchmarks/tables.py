"""Markdown tables, headed by the machine and the method."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)


def print_heading(method: str, columns: list[str]) -> None:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(f"{cpu[1] if cpu else os.uname().machine}, {len(os.sched_getaffinity(0))} cores. {method}\n")
    print_row(columns)
    print_row(["---"] + ["---:"] * (len(columns) - 1))
