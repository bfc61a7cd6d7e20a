"""Fails if two files define types of one qualified name. Usage: check_type_names.py ROOT

No compiler reports that. The linker keeps one type's inline functions for both, which corrupts memory.
This reads the text as clang-format lays it out: what is directly in a namespace starts in the first column.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

FOLDERS = ("core", "devices", "elements", "pipelines", "tests")
OPENING = re.compile(r"(?:inline )?namespace ?([\w:]*) \{(?!.*\})")
# The name may follow attributes or an export macro. Declarations and specialisations do not match.
DEFINITION = re.compile(
    r"(?:struct|class|union|enum(?: class)?) (?:\[\[.*?\]\] |alignas\(.*?\) |[A-Z_]{2,} )*"
    r"(\w+(?:::\w+)*)(?: final)?(?: \{| : |$)"
)


def linked_types(text: str) -> Iterator[str]:
    """The qualified names of the types that are outside anonymous namespaces."""
    namespaces: list[str] = []
    opened_at = -1
    for number, line in enumerate(text.splitlines()):
        if opening := OPENING.match(line):
            namespaces.append(opening[1])
            opened_at = number
        # A namespace around a single line gets no closing comment.
        elif namespaces and (line.startswith("}  // namespace") or (line == "}" and number == opened_at + 2)):
            namespaces.pop()
        elif (definition := DEFINITION.match(line)) and all(namespaces):
            yield "::".join([*namespaces, definition[1]])


def main(root: str) -> int:
    files_by_type = defaultdict(set)
    for path in (path for folder in FOLDERS for path in Path(root, folder).rglob("*.[ch]pp")):
        for name in linked_types(path.read_text()):
            files_by_type[name].add(path.relative_to(root).as_posix())
    clashes = {name: files for name, files in files_by_type.items() if len(files) > 1}
    for name, files in sorted(clashes.items()):
        print(f"{name} is defined in {' and '.join(sorted(files))}: rename one")
    return int(bool(clashes))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
