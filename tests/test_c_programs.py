"""Runs each cmocka test of tests/unit/ and tests/programs/ as a test of its own."""

import re
import subprocess

import pytest

from support.harness import ROOT


def cases(pattern):
    sources = sorted((ROOT / "tests").glob(pattern))
    return [(path.stem, name) for path in sources for name in re.findall(r"^TEST\((\w+)\)", path.read_text(), re.M)]


def run(warmcell, program, name):
    argv = [*warmcell.prefix, warmcell.build / "tests" / program, name]
    result = subprocess.run(argv, env=warmcell.env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and f"[       OK ] {name}" in result.stdout, result.stdout[-300:] + result.stderr


@pytest.mark.parametrize(("program", "name"), cases("unit/test_*.c"))
def test_unit(warmcell, program, name):
    run(warmcell, program, name)


@pytest.mark.parametrize(("program", "name"), cases("programs/*.c"))
def test_library(manager, program, name):
    run(manager.warmcell, program, name)
