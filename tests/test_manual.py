"""The man pages and the bash completion know every subcommand and flag."""

import re
import subprocess

import pytest

from support.harness import ROOT

pytestmark = pytest.mark.plain_only
COMMANDS = re.findall(
    r"EACH\((\w+)\)", (ROOT / "programs/cli/command.h").read_text().split("#define COMMANDS(EACH)")[1]
)


def complete(warmcell, *words):
    script = f"""source {ROOT}/deploy/packaging/completion.bash
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _warmcell "$1" "${{@: -1}}" "${{@: -2:1}}"; echo "${{COMPREPLY[@]}}" """
    argv = ["bash", "-c", script, "-", warmcell.program, *words]
    return subprocess.check_output(argv, env=warmcell.env, stderr=subprocess.STDOUT, text=True).split()


def page(build, name):
    argv = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=400n", build / f"deploy/packaging/man1/{name}.1"]
    result = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return " ".join(result.stdout.split())


def test_every_subcommand_is_listed(warmcell):
    assert re.findall(r"warmcell-(\w+)\(1\)", page(warmcell.build, "warmcell")) == COMMANDS
    assert complete(warmcell, "") == complete(warmcell, "--manager", "unix", ":", "/a", "") == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_page_has_every_line_of_the_help_and_every_flag_completes(warmcell, command):
    text, shown = warmcell(command, "--help").out, page(warmcell.build, f"warmcell-{command}").replace("`", "")
    for line in re.sub(r"^(Usage|Options|Example):|`", "", text, flags=re.M).splitlines():
        assert " ".join(line.split()) in shown
    assert complete(warmcell, command, "-") == re.findall(r"^  (-\S+)", text.split("\nOptions:")[1], re.M)


def test_completion_knows_ids_values_and_the_end_of_the_flags(warmcell):
    handles = warmcell.folder / "home/handles"
    handles.mkdir(parents=True)
    for name in ("0123456789abcdef", "fedcba9876543210", "$(touch planted)"):
        (handles / f"{name}.json").touch()
    assert complete(warmcell, "exec", "") == ["0123456789abcdef", "fedcba9876543210"]
    assert complete(warmcell, "exec", "--env", "A", "=", "1", "--no-commit", "f") == ["fedcba9876543210"]
    assert complete(warmcell, "image", "") == ["add", "ls", "rm"]
    assert complete(warmcell, "run", "--ti") == ["--timeout"]
    for words in (["exec", "--cwd", ""], ["exec", "01", ""], ["run", "--", "ls", "-"], ["run", ""], ["none", "x"]):
        assert complete(warmcell, *words) == []
