"""Help, bad usage, and the installed tree."""

import os
import re
import subprocess

import pytest

from support.harness import ROOT, with_own_mounts

SUBCOMMANDS = sorted(path.stem for path in (ROOT / "programs/cli/commands").glob("*.c"))


def test_every_subcommand_has_help_with_an_example(warmcell):
    assert sorted(re.findall(r"^  (\w+)  ", warmcell("--help").out, re.M)) == SUBCOMMANDS
    for name in SUBCOMMANDS:
        assert f"warmcell {name}" in warmcell(name, "--help").out.split("Example:")[1]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        ([], 2, "Usage"),
        (["stauts"], 2, 'did you mean "status"'),
        (["status", "--jsno"], 2, 'did you mean "--json"'),
        (["claim", "--ttl", "soon"], 2, "not a duration"),
        (["claim", "--key", "nokey"], 2, "AGENT/ID"),
        (["claim", "--env", "NOT_SET"], 2, "NOT_SET"),
        (["claim", "--wait"], 2, "needs a value"),
        (["release"], 2, "missing"),
        (["cp", "a", "b"], 2, "ID:DST"),
        (["check"], 2, "--config"),
        (["run"], 125, "give a command"),
        (["run", "python3", "-c", "1"], 125, "put -- before"),
        (["run", "-c", "x", "--", "y"], 125, "not both"),
        (["exec", "../../x", "--", "true"], 125, "no handle"),
        (["status"], 1, "warmcell serve"),
        (["--manager", "unix:/none", "list"], 1, "/none"),
    ],
)
def test_mistakes_get_a_status_and_a_fix(warmcell, args, status, words):
    warmcell.prefix = with_own_mounts()
    result = warmcell(*args, status=status)
    assert result.out == "" and words in result.err


def test_damaged_handle_is_reported_without_its_content(warmcell):
    folder = warmcell.folder / "home/handles"
    folder.mkdir(parents=True)
    (folder / f"{'a' * 16}.json").write_text('{"version": 1, "private_key": "SECRET')
    error = warmcell("exec", "a" * 16, "--", "true", status=125).err
    assert "damaged" in error and "SECRET" not in error


@pytest.mark.plain_only
def test_installed_tree_runs_from_anywhere_and_builds_the_documented_examples(warmcell, serve):
    stage = warmcell.folder / "stage"
    subprocess.run(
        ["meson", "install", "--quiet", "--no-rebuild", "-C", warmcell.build, "--destdir", stage], check=True
    )
    prefix = stage / "usr/local"
    libdir = next(prefix.rglob("libwarmcell.so")).parent
    warmcell.program = prefix / "bin/warmcell"
    assert all(str(libdir) in plugin["path"] for plugin in warmcell.json("plugins")["plugins"])

    def compile_example(page, *flags):
        source = re.search(r"```c\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]
        argv = ["cc", "-Wall", "-Werror", f"-I{prefix}/include", "-xc", "-", *flags]
        subprocess.run(argv, input=source, text=True, check=True, cwd=warmcell.folder)

    compile_example("plugins.md", "-shared", "-fPIC", "-o", "mine.so")
    found = {"PKG_CONFIG_PATH": str(libdir / "pkgconfig"), "PKG_CONFIG_SYSROOT_DIR": str(stage)}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "warmcell"], env=os.environ | found).split()
    subprocess.run(["cc", ROOT / "examples/hello.c", *flags, f"-Wl,-rpath,{libdir}"], check=True, cwd=warmcell.folder)
    serve('estimator = { plugin = "./mine.so"; spare = 3; };').wait_until(ready=3)
    assert (
        subprocess.check_output([warmcell.folder / "a.out"], env=warmcell.env) == b"status 0, output done\nanswer 42\n"
    )
