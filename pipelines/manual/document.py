"""Writes the man page or the bash completion from what `sluice --help` says, so that neither can drift.

Usage: document.py man|bash SLUICE
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

HELP_COLUMN = 30


@dataclass
class Entry:
    term: str  # such as "-o,--output FILE.slb REQUIRED"
    text: str

    @property
    def names(self) -> list[str]:
        return self.term.split()[0].split(",")

    @property
    def value(self) -> str:
        return self.term.partition(" ")[2]


@dataclass
class Command:
    words: tuple[str, ...]
    summary: str
    usage: str
    sections: dict[str, list[Entry]]

    def entries(self, section: str) -> list[Entry]:
        return [entry for entry in self.sections.get(section, []) if "--help" not in entry.names]


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def read_commands(program: str, *words: str) -> Iterator[Command]:
    summary, _, rest = output(program, *words, "--help").partition("Usage: ")
    usage, *lines = rest.splitlines()
    command = Command(words, summary.strip(), usage, {})
    entries: list[Entry] = []
    for line in lines:
        if re.fullmatch(r"\w+:", line):
            entries = command.sections.setdefault(line[:-1], [])
        elif line.startswith(" " * HELP_COLUMN):
            entries[-1].text += " " + line.strip()
        elif line.startswith("  "):
            # A term that reaches the column of the texts has its own on the next line.
            term, text = line[:HELP_COLUMN], line[HELP_COLUMN:]
            fits = term.endswith("  ") or (term.endswith(" ") and re.match("[A-Z][a-z ]", text))
            entries.append(Entry(term.strip(), text) if fits else Entry(line.strip(), ""))
    yield command
    for entry in command.entries("Subcommands"):
        yield from read_commands(program, *words, entry.names[0])


def roff(text: str) -> str:
    return r"\&" + text.strip().replace("\\", r"\e").replace("-", r"\-").replace("`", r"\(ga")


def plain(value: str) -> str:
    """From "INT:INT in [1 - 8]=2 REQUIRED" to "INT in [1 - 8] (default: 2) (required)"."""
    value = re.sub(r"^\w+:| ?Excludes:.*", "", value).replace(",", ", ").replace("REQUIRED", "(required)")
    return re.sub(r"^([A-Z]+(?<!NAME)|.*\])=(?![A-Z])(\S+)", r"\1 (default: \2)", value)


def man_page(commands: list[Command], version: str) -> Iterator[str]:
    yield f'.TH SLUICE 1 "" "Sluice {version}" "User Commands"\n.ad l\n.nh'
    yield ".SH NAME\nsluice \\- compile and run neural networks for streaming media\n.SH SYNOPSIS"
    leaves = [command for command in commands if not command.entries("Subcommands")]
    yield "\n.br\n".join(roff(command.usage) for command in leaves)
    yield f".SH DESCRIPTION\n{roff(commands[0].summary)}"
    yield "Its GStreamer elements are listed by\n.BR gst\\-inspect\\-1.0\\ sluice ."
    for command in [commands[0], *leaves]:
        yield f".SS {' '.join(command.words)}\n{roff(command.summary)}" if command.words else ".PP"
        for entry in command.entries("Positionals") + command.entries("Options"):
            yield f".TP\n\\fB{roff(', '.join(entry.names))}\\fR {roff(plain(entry.value))}"
            yield roff(entry.text)
    yield """.SH EXIT STATUS
0 on success, 1 after an error, and 2 for wrong usage.
.SH ENVIRONMENT
.TP
.B SLUICE_CACHE_DIR
Holds downloaded and compiled models. The default is $XDG_CACHE_HOME/sluice, or ~/.cache/sluice.
.SH SEE ALSO
.BR gst\\-inspect\\-1.0 (1),
.BR gst\\-launch\\-1.0 (1),
and the manual that is installed in share/doc/sluice."""


def bash_completion(commands: list[Command]) -> Iterator[str]:
    paths = "|".join(f"'{' '.join(command.words)} '" for command in commands[1:])
    yield f"""_sluice() {{
  local word path='' choices='' current=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$path$word " in {paths}) path+="$word " ;; esac
  done
  case "$path/${{COMP_WORDS[COMP_CWORD-1]}}/$current" in
    */--device/*) choices="auto $("$1" devices 2>/dev/null | cut -d' ' -f1)" ;;"""
    for command in commands:
        path = "".join(word + " " for word in command.words)
        options = command.sections["Options"]
        for option in options:
            if choices := re.search(r"\{(.*)\}", option.value):
                yield f"    '{path}/{option.names[-1]}/'*) choices='{choices[1].replace(',', ' ')}' ;;"
        flags = " ".join(name for option in options for name in option.names)
        yield f"    '{path}/'*/-*) choices='{flags}' ;;"
        if subcommands := command.entries("Subcommands"):
            yield f"    '{path}/'*) choices='{' '.join(entry.names[0] for entry in subcommands)}' ;;"
    yield """  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}
complete -o default -F _sluice sluice"""


def main(kind: str, program: str) -> None:
    commands = list(read_commands(program))
    version = output(program, "--version").strip()
    print(*(man_page(commands, version) if kind == "man" else bash_completion(commands)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
