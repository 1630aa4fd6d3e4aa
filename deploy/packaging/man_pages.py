"""Writes the man pages from the program's own --help, so that the two cannot differ.

Usage: man_pages.py PROGRAM DOCS_FOLDER OUTPUT_FOLDER
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ENVIRONMENT = {
    "WARMCELL_MANAGER": "the manager, as unix:PATH or HOST:PORT",
    "WARMCELL_TLS_DIR": "the certificates for a manager on another host",
    "WARMCELL_HOME": "where `warmcell claim` saves handles",
}


def escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", text, flags=re.M)


def prose(text: str) -> str:
    """An indented line is part of a table, and stays as it is."""
    text = re.sub(r"`(.*?)`", r"\\fB\1\\fP", escaped(text), flags=re.S)
    return re.sub(r"(^ .*(\n .*)*)", r".nf\n\1\n.fi", text, flags=re.M).replace("\n\n", "\n.PP\n")


def terms(entries: dict[str, str]) -> str:
    return "\n".join(f".TP\n\\fB{escaped(term)}\\fP\n{prose(meaning)}" for term, meaning in entries.items())


class Help:
    def __init__(self, *command: str) -> None:
        text = subprocess.check_output([*command, "--help"], text=True)
        usage, text = text.removeprefix("Usage: ").split("\n\n", 1)
        text, example = text.rsplit("\n\nExample:\n", 1)
        self.text, _, self.options = text.partition("\n\nOptions:\n")
        self.summary = self.text.split("\n")[0].removesuffix(".")
        self.synopsis = "\n.br\n".join(escaped(line.strip()) for line in usage.splitlines())
        self.example = ".EX\n" + "\n".join(escaped(line.removeprefix("  ")) for line in example.splitlines()) + "\n.EE"


def write_page(folder: Path, name: str, version: str, source: Help, sections: dict[str, str], also: str) -> None:
    summary = escaped(source.summary[0].lower() + source.summary[1:]).replace("`", "")
    sections = {"NAME": rf"{escaped(name)} \- {summary}", "SYNOPSIS": source.synopsis, **sections}
    sections |= {"EXAMPLE": source.example, "SEE ALSO": also}
    body = "".join(f".SH {title}\n{text}\n" for title, text in sections.items())
    (folder / f"{name}.1").write_text(f'.TH {escaped(name.upper())} 1 "" "{version}"\n.ad l\n.nh\n{body}')


def main(program: str, docs: str, output: str) -> None:
    folder = Path(output)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    version = subprocess.check_output([program, "--version"], text=True).strip()
    overview = Help(program)
    commands = dict(re.findall(r"^  (\S+) +(.*)", overview.text, re.M))

    for command in commands:
        own = Help(program, command)
        # A flag, the name of its value in capitals or as choices, and its help.
        options = dict(re.findall(r"^  (-\S+(?: [A-Z\[]\S*| \S+\|\S+)?) +(.*(?:\n {3,}.*)*)", own.options, re.M))
        options = {flag: " ".join(meaning.split()) for flag, meaning in options.items()}
        sections = {"DESCRIPTION": prose(own.text), "OPTIONS": terms(options)}
        write_page(folder, f"warmcell-{command}", version, own, sections, ".BR warmcell (1)")

    sections = {
        "DESCRIPTION": prose(overview.text.split("\n\n")[-1]),
        "SUBCOMMANDS": terms({f"warmcell-{name}(1)": summary for name, summary in commands.items()}),
        "ENVIRONMENT": terms(ENVIRONMENT),
    }
    write_page(folder, "warmcell", version, overview, sections, prose(f"The manual, in {docs}."))


if __name__ == "__main__":
    main(*sys.argv[1:])
