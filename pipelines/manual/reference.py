"""The generated parts of the manual, as lines of Markdown. `<!-- generated: NAME ARGUMENT -->` calls one."""

import html
import importlib
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import gi
from document import output, plain, read_commands

gi.require_version("Gst", "1.0")
from gi.repository import GObject, Gst  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
FAMILIES = "core/media/descriptions/families"
TASKS = ("detect", "classify", "segment", "transform", "filter")
# A bound this large only says what the type holds.
UNBOUNDED = 1e9


def code(*words: object, between: str = ", ") -> str:
    return between.join(f"`{word}`" for word in words)


def literal(text: str) -> str:
    """Plain text with `code` in it, such that Markdown reads nothing else as markup."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"[*_\[|]", r"\\\g<0>", html.escape(part, quote=False)) for part in parts[::2]]
    return "`".join(parts).replace("\n", "<br>")


def table(heading: str, rows: Iterable[Iterable[str]]) -> Iterator[str]:
    columns = heading.split()
    yield ""
    for row in (columns, ["---"] * len(columns), *rows):
        yield f"| {' | '.join(row)} |"
    yield ""


def range_of(least: float | None, most: float | None) -> str:
    low, high = (None if end is None or abs(end) >= UNBOUNDED else f"{end:,.10g}" for end in (least, most))
    return f"{low} to {high}" if low and high else f"from {low}" if low else f"up to {high}" if high else ""


def property_row(spec: Any) -> list[str]:
    if not spec.flags & GObject.ParamFlags.WRITABLE:
        return [code(spec.name), literal(spec.blurb), "read-only"]
    default = getattr(spec, "default_value", None)
    written = json.dumps(default).removesuffix(".0") if isinstance(default, bool | float) else default
    values = [] if default in (None, "") else [f"default {code(written)}"]
    if hasattr(spec, "minimum"):
        values.append(range_of(spec.minimum, spec.maximum))
    return [code(spec.name), literal(spec.blurb), "<br>".join(filter(None, values))]


def properties() -> Iterator[str]:
    Gst.init(None)
    for factory in sorted(Gst.Registry.get().get_feature_list_by_plugin("sluice"), key=Gst.Object.get_name):
        yield f"## {factory.get_name()}\n\n{literal(factory.get_metadata('description'))}."
        specs = factory.create().list_properties()
        own = [spec for spec in specs if "Sluice" in spec.owner_type.name]
        yield from table("Property Meaning Values", map(property_row, own))


def commands() -> Iterator[str]:
    for command in read_commands("sluice"):
        if command.entries("Subcommands"):
            continue
        yield f"## sluice {' '.join(command.words)}\n\n{literal(command.summary)}.\n\n    {command.usage}"
        if entries := command.entries("Positionals") + command.entries("Options"):
            rows = [(code(*one.names), literal(plain(one.value)), literal(one.text)) for one in entries]
            yield from table("Argument Takes Meaning", rows)


def values_of(key: dict[str, Any], definitions: dict[str, Any]) -> str:
    """What a key of a schema takes, in words."""
    if "$ref" in key:
        file, _, name = key["$ref"].partition("#/$defs/")
        title = read_schema(file)["$defs"][name]["title"] if file else definitions[name]["title"]
        return literal(title)
    if "anyOf" in key:
        return ", or ".join(values_of(choice, definitions) for choice in key["anyOf"])
    if "enum" in key or "const" in key:
        return code(*key.get("enum") or [key["const"]])
    kinds = []
    for kind in [key["type"]] if isinstance(key["type"], str) else key["type"]:
        if kind in ("array", "object"):
            item = values_of(key.get("items") or key["additionalProperties"], definitions)
            plural = re.sub(r"\b(number|integer|string|list)\b", r"\1s", item)
            kinds.append(f"{'list' if kind == 'array' else 'table'} of {plural}")
        else:
            kinds.append(f"{kind} {range_of(key.get('minimum'), key.get('maximum'))}".strip())
    return ", or ".join(kinds)


def read_schema(file: str) -> Any:
    return json.loads((ROOT / "docs/schemas" / file).read_text())


def schema(name: str) -> Iterator[str]:
    top = read_schema(f"{name}.schema.json")
    for part in (top, *top["$defs"].values()):
        yield f"## {part['title']}\n\n{literal(part.get('description', ''))}\n"
        rows = []
        for key, rules in part.get("properties", {}).items():
            meaning = literal(rules["description"])
            if "x-for" in rules:
                meaning = f"*For {', '.join(rules['x-for'])}.* {meaning}"
            values = values_of(rules, top["$defs"])
            if "default" in rules:
                values += f"<br>default {code(json.dumps(rules['default']))}"
            rows.append((code(key), meaning, values + "<br>required" * (key in part.get("required", []))))
        if rows:
            yield from table("Key Meaning Values", rows)


def catalogue() -> Iterator[str]:
    rows = [
        (code(model["name"]), literal(model["summary"]), model["licence"], f"{model['bytes'] / 1e6:.1f}")
        for model in json.loads(output("sluice", "models", "list", "--json"))
    ]
    yield from table("Name Gives Licence MB", rows)


def families() -> Iterator[str]:
    """A family's file begins with a comment that says what it is for."""
    texts = {path.stem: path.read_text() for path in sorted((ROOT / FAMILIES).glob("*.toml"))}
    files = {name: tomllib.loads(text) for name, text in texts.items()}

    def task_of(name: str) -> str:
        own = [task for task in TASKS if task in files[name]]
        return own[0] if own else task_of(files[name]["family"]) if "family" in files[name] else "other"

    rows: dict[str, list[list[str]]] = {}
    for name in sorted(texts):
        purpose = texts[name].partition("\n\n")[0].replace("\n#", "").removeprefix("# ")
        match = files[name].get("match", {})
        ports = code(*match.get("inputs", []), *match.get("outputs", []), between="<br>")
        doubts = [f"<br>*May warn:* {literal(match[key])}" for key in match if key.endswith("doubt")]
        link = f"[{code(name)}](../../{FAMILIES}/{name}.toml)"
        rows.setdefault(task_of(name), []).append([link, literal(purpose) + "".join(doubts), ports])
    for task in sorted(rows):
        yield f"## Families with {code(f'[{task}]')}"
        yield from table("Family For Ports", rows[task])


def ops() -> Iterator[str]:
    printed = output("sluice", "ops")
    yield printed[printed.index("## ") :]


def headers(*folders: str) -> Iterator[str]:
    """Each public header, without what only the compiler needs."""
    for path in (path for folder in folders for path in sorted((ROOT / folder).iterdir())):
        text = re.sub(r"(?m)^#(include|pragma|define SLUICE_API).*\n", "", path.read_text())
        text = re.sub(r"(?ms)SLUICE_API |\[\[nodiscard\]\] |\n private:\n.*?(?=^\};)", "", text)
        text = re.sub(r"\n{3,}", "\n\n", text)
        yield f"## sluice/{path.name}\n\n```cpp\n{text.strip()}\n```\n"


def python() -> Iterator[str]:
    """mkdocstrings reads the sources that these lines name."""
    package = importlib.import_module("sluice")
    public = [getattr(package, name) for name in package.__all__]
    bases = [base for kind in public for base in getattr(kind, "__mro__", ()) if base not in public]
    for item in dict.fromkeys(public + bases):
        if item.__module__.startswith("sluice."):
            yield f"::: {item.__module__}.{item.__name__}\n"


GENERATORS: dict[str, Callable[..., Iterator[str]]] = {
    "catalogue": catalogue,
    "commands": commands,
    "families": families,
    "headers": headers,
    "ops": ops,
    "properties": properties,
    "python": python,
    "schema": schema,
}
