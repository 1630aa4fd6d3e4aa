"""Loading plugins, and the headers that they are built from."""

import os
import re
import shutil
import subprocess

import pytest

from support.harness import ORDINARY_UID, PROCESS, ROOT, wait_for


def refusal(warmcell, plugin, kind="estimator"):
    return warmcell(
        "check", "--config", warmcell.write_config(f'{PROCESS} {kind} = {{ plugin = "{plugin}"; }};'), status=2
    ).err


@pytest.fixture
def copied(warmcell):
    (warmcell.folder / "plugins").mkdir()
    return shutil.copy(warmcell.test_plugin("puppet"), warmcell.folder / "plugins/mine.so")


def test_another_major_is_refused_with_the_file_and_both_versions(warmcell):
    error = refusal(warmcell, "next-major")
    assert str(warmcell.test_plugin("next-major")) in error and "ABI 2.0" in error and "ABI 1.1" in error


def test_wrong_kind_and_missing_call_are_refused(warmcell):
    assert "gvisor.so is the wrong kind of plugin: allocator, not estimator" in refusal(warmcell, "gvisor")
    assert "lacks the required call decide()" in refusal(warmcell, "no-decide")


def test_older_shorter_table_loads_and_is_not_read_past_its_end(serve):
    manager = serve('min = 1; allocator = { plugin = "faulty"; create = "refuse"; };')
    wait_for(lambda: manager.pool()["failed"], "create() to be called")
    assert manager.pool()["isolation"] == "vm"


def test_later_minor_with_longer_structs_works(serve):
    manager = serve(f'{PROCESS} estimator = {{ plugin = "next-minor"; target = 3; kp = 2.5; }};')
    assert manager.wait_until(ready=3)["estimator_numbers"]["kp"] == 2.5


def test_file_that_is_no_plugin_is_refused(warmcell, copied):
    whole = copied.read_bytes()
    library = (warmcell.build / "sdk/c/libwarmcell.so").read_bytes()
    for content in (b"", b"text\n", whole[:40], whole[:5000], library):
        copied.write_bytes(content)
        assert f"{copied} is not a warmcell plugin for ABI 1.1" in refusal(warmcell, copied)
    copied.unlink()
    os.mkfifo(copied)
    assert "not a regular file" in refusal(warmcell, copied)


@pytest.mark.parametrize("change", ["file", "group", "folder", "owner"])
def test_plugin_that_others_can_write_is_refused(warmcell, copied, change):
    warmcell("plugins", copied)
    if change == "owner":
        os.chown(copied, ORDINARY_UID, 0)
    else:
        (copied.parent if change == "folder" else copied).chmod(0o775 if change == "group" else 0o757)
    assert "writable" in refusal(warmcell, copied)


def test_plugin_rebuilt_in_place_leaves_a_running_manager_alone(serve, warmcell, copied):
    manager = serve(f'{PROCESS} estimator = {{ plugin = "plugins/mine.so"; }};')
    copied.write_bytes(bytes(copied.stat().st_size))
    for _ in range(3):
        manager.claim()
    assert manager.wait_until(ready=2)["estimator_errors"] == 0


def test_plugin_path_comes_before_the_installed_plugins(warmcell, copied):
    copied.rename(copied.with_name("heuristic.so"))
    (warmcell.folder / "c.conf").write_text('manager = { plugin_path = [ "plugins" ]; }; pools = ( { name = "a"; } );')
    assert warmcell.json("check", "--config", "c.conf")["pools"][0]["estimator"] == "puppet"


def test_policy_that_cannot_guard_the_allocators_network_is_refused(warmcell):
    config = warmcell.write_config(PROCESS + 'policy = { plugin = "witness"; pods = true; };')
    assert "cannot guard" in warmcell("check", "--config", config, status=2).err


def test_plugins_documents_each_option(warmcell):
    plugins = {plugin["name"]: plugin for plugin in warmcell.json("plugins")["plugins"]}
    kinds = dict.fromkeys(["external", "fixed", "heuristic", "mpc", "pid"], "estimator")
    kinds |= dict.fromkeys(["gvisor", "process"], "allocator")
    assert kinds.items() <= {name: plugin["kind"] for name, plugin in plugins.items()}.items()
    assert all(option["help"] for plugin in plugins.values() for option in plugin["options"])
    assert "platform (string: systrap, ptrace, kvm; default systrap)" in warmcell("plugins", "gvisor").out


@pytest.mark.plain_only
def test_plugins_export_one_symbol_and_the_library_only_its_own(build):
    def exported(path):
        return subprocess.check_output(["nm", "-Dj", "--defined-only", path], text=True).split()

    assert {tuple(exported(path)) for path in build.glob("plugins/*.so")} == {("warmcell_plugin_entry",)}
    header = (ROOT / "sdk/c/warmcell.h").read_text()
    assert set(exported(build / "sdk/c/libwarmcell.so")) == set(re.findall(r"\b(warmcell_\w+)\(", header))


@pytest.mark.parametrize("compiler", [["gcc", "-std=c99", "-xc"], ["g++", "-std=c++11", "-xc++"]], ids=["c", "c++"])
def test_public_headers_stand_alone_and_hide_no_padding(compiler):
    for header in [*(ROOT / "abi/warmcell").glob("*.h"), ROOT / "sdk/c/warmcell.h"]:
        flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wpadded", "-Werror"]
        subprocess.run([*compiler, *flags, header], check=True)
