"""Compares C interfaces with libabigail. They may only grow."""

import re
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

# A struct may grow at its end if it starts with its size, or is one of these: the descriptor gives the size of the
# first, and only libwarmcell makes the others, one at a time.
GROW_WITHOUT_SIZE = {"warmcell_option", "warmcell_entry", "warmcell_event", "warmcell_refusal", "warmcell_result"}
CHANGING_CONSTANTS = {"WARMCELL_ABI_MINOR"}


def abidw(library, *options):
    plain = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--no-architecture", "--no-elf-needed"]
    argv = ["abidw", *plain, "--no-parameter-names", "--type-id-style", "hash", *options, library]
    return subprocess.check_output(argv, text=True)


def declarations(header):
    """Its text without comments and layout."""
    return " ".join(re.sub(r"/\*.*?\*/", " ", header.read_text(), flags=re.S).split())


def describe_headers(headers):
    """libabigail sees what a binary uses, so this builds one that uses every struct, typedef and number."""
    text = " ".join(map(declarations, headers))
    enumerators = re.findall(r"\bWARMCELL_\w+", " ".join(re.findall(r"\benum \w* ?\{(.*?)\}", text)))
    macros = re.findall(r'#define (WARMCELL_\w+) (?![#"])', text)
    constants = sorted({*enumerators, *macros} - CHANGING_CONSTANTS)
    structs = sorted(set(re.findall(r"\bstruct (warmcell_\w+) \{", text)))
    typedefs = sorted(set(re.findall(r"\btypedef \w+ (warmcell_\w+);", text)))
    lines = [f'#include "{header}"' for header in headers]
    lines += [f"enum constants {{ {', '.join(f'is_{name} = (long long)({name})' for name in constants)} }} constants;"]
    lines += [f"struct {name} *a_{name};" for name in structs] + [f"{name} *a_{name};" for name in typedefs]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("\n".join(lines) + "\n")
        subprocess.run(["cc", "-g", "-shared", "-fPIC", "probe.c", "-o", "probe.so"], cwd=folder, check=True)
        return abidw(f"{folder}/probe.so")


def describe_library(library, header):
    return abidw(library, "--exported-interfaces-only", "--drop-private-types", "--header-file", header)


def members(struct):
    return [(member, member.find("var-decl")) for member in struct.findall("data-member")]


def forget_growth(old, new):
    """Takes out of the struct `new` what it was allowed to gain."""
    for (_, before), (_, after) in zip(members(old), members(new), strict=False):
        if before.get("name").startswith("reserved"):
            after.set("name", before.get("name"))
    if members(old)[0][1].get("name") in ("size", "common") or old.get("name") in GROW_WITHOUT_SIZE:
        for member, _ in members(new)[len(members(old)) :]:
            if int(member.get("layout-offset-in-bits")) >= int(old.get("size-in-bits")):
                new.remove(member)
                new.set("size-in-bits", old.get("size-in-bits"))


def take_constants(tree):
    """abidiff 2.2 overlooks a new value that another enumerator has too, so these are compared apart."""
    constants = {(enumerator.get("name"), enumerator.get("value")) for enumerator in tree.iter("enumerator")}
    for enum in tree.iter("enum-decl"):
        enum[:] = enum.findall("underlying-type")
    return constants


def breaks(baseline, current):
    """abidiff's report, or "" when `current` only adds.

    Its own rule for members at the end of a struct hides every other change to that struct. So the additions are
    taken out first, and it then has to find no change at all."""
    old, new = ElementTree.fromstring(baseline), ElementTree.fromstring(current)
    structs = {struct.get("name"): struct for struct in old.iter("class-decl") if members(struct)}
    for struct in new.iter("class-decl"):
        if struct.get("name") in structs:
            forget_growth(structs[struct.get("name")], struct)
    before, after = take_constants(old), take_constants(new)
    report = "".join(f"{name.removeprefix('is_')} is no longer {value}\n" for name, value in sorted(before - after))

    with tempfile.TemporaryDirectory() as folder:
        for name, tree in (("old", old), ("new", new)):
            # It tells the format by the first bytes, with single quotes.
            Path(folder, name).write_text(ElementTree.tostring(tree, encoding="unicode").replace('"', "'"))
        argv = ["abidiff", "--no-default-suppression", "--no-added-syms", "--harmless", "old", "new"]
        result = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    assert not result.returncode & 3, f"abidiff failed: {result.stderr}"
    return report + (result.stdout if result.returncode else "")
