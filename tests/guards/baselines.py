"""The stored descriptions of what was released. Run as a program, by tools/freeze, it brings them up to date."""

import re
import shutil
import sys

from guards import abi, wire
from support.harness import ROOT

FOLDER = ROOT / "tests/compat"
LIBRARY = ROOT / "build/sdk/c/libwarmcell.so.1"
HEADERS = ROOT / "abi/warmcell"

# Each file, with how to describe the tree as it is, and how to compare the two.
BASELINES = {
    "plugin-headers.abi": (lambda: abi.describe_headers(sorted(HEADERS.glob("*.h"))), abi.breaks),
    "library-header.abi": (lambda: abi.describe_headers([ROOT / "sdk/c/warmcell.h"]), abi.breaks),
    "library.abi": (lambda: abi.describe_library(LIBRARY, ROOT / "sdk/c/warmcell.h"), abi.breaks),
    "wire.txt": (lambda: wire.describe(ROOT / "proto"), wire.breaks),
}


def breaks(name, current=None):
    describe, compare = BASELINES[name]
    return compare((FOLDER / name).read_text(), current or describe())


def declarations(folder):
    return {header.name: abi.declarations(header) for header in folder.glob("*.h")}


def freeze():
    """It refuses to record a break."""
    current = {name: describe() for name, (describe, _) in BASELINES.items()}
    for name, text in current.items():
        if (FOLDER / name).exists() and (report := breaks(name, text)):
            sys.exit(f"{report}\nNothing was stored: this breaks what tests/compat/{name} promises.")

    version = ".".join(re.findall(r"#define WARMCELL_ABI_M(?:AJ|IN)OR (\d+)", (HEADERS / "plugin.h").read_text()))
    frozen = FOLDER / f"abi-{version}/warmcell"
    if frozen.exists() and declarations(frozen) != declarations(HEADERS):
        sys.exit(f"Nothing was stored: abi/ has grown since {version} was frozen, so raise WARMCELL_ABI_MINOR.")

    shutil.copytree(HEADERS, frozen, dirs_exist_ok=True)
    for name, text in current.items():
        (FOLDER / name).write_text(text)


if __name__ == "__main__":
    freeze()
