"""`warmcell run` with a private manager, as root and as an ordinary user."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.harness import (
    ORDINARY_UID,
    ROOT,
    give_subordinate_id,
    processes_naming,
    remains_of,
    wait_for,
    with_own_mounts,
)

TRACE = ROOT.parent / "shared/data/traces/AzureLLMInferenceTrace_code.csv"
COUNT_ROWS = ["python3", "-c", 'import csv; print(len(list(csv.DictReader(open("t.csv")))))']


@pytest.fixture
def alone(warmcell):
    warmcell.prefix = with_own_mounts()
    return warmcell


def sandbox_ids(cli):
    return [path.stem for path in cli.folder.glob("warmcell-private-*/run/*/*") if path.is_dir()]


def start_waiting(cli, *args):
    client = cli.start("run", *args, "-c", "echo started; sleep 300", start_new_session=True)
    assert client.stdout.readline() == b"started\n"
    [sandbox_id] = sandbox_ids(cli)  # and no warm one beside it
    return client, sandbox_id


def leftovers(cli, sandbox_id):
    return remains_of(sandbox_id, cli.folder) + list(cli.folder.glob("warmcell-*"))


@pytest.mark.skipif(not TRACE.exists(), reason="../shared/data is not here")
def test_main_job_alone_and_on_a_warm_pool(alone, serve):
    result = alone("run", "--copy", f"{TRACE}:/workspace/t.csv", "--", *COUNT_ROWS)
    assert (result.out, result.err) == ("8819\n", "")
    manager = serve("")
    manager.wait_until(ready=2)
    sandbox = manager.claim()
    sandbox.cp(TRACE, "/workspace/t.csv")
    assert sandbox.exec("--", *COUNT_ROWS).out == "8819\n"
    assert "gVisor" in sandbox.sh("dmesg") and manager.pool()["hits"] == 1


@pytest.mark.plain_only
def test_tools_run_passes_stdin_and_prints_only_the_commands_output(alone):
    alone.program = ROOT / "tools/run"
    assert alone("-c", "cat; exit 3", input=b"hi", status=3).stdout == b"hi"


def test_flags_reach_the_sandbox(alone):
    (alone.folder / "a:b").write_text("x")
    flags = ["--copy", "a:b", "--copy", "a:b:/tmp/c:d", "--env", "A=1", "--env=B"]
    assert alone("run", *flags, "-c", "cat a:b /tmp/c:d; echo $A$B", env={"B": "2"}).out == "xx12\n"
    alone("run", "--timeout", "100ms", "--", "sleep", "300", status=124)
    assert "bad rule" in alone("run", "--allow", "example.com:0", "--", "true", status=125).err
    assert "cannot copy missing" in alone("run", "--copy", "missing", "--", "true", status=125).err
    assert not list(alone.folder.glob("warmcell-*"))


def test_named_manager_that_is_down_is_never_replaced_by_a_private_one(alone):
    assert "cannot reach" in alone("run", "--manager", "unix:none.sock", "--", "true", status=125).err


def test_private_manager_ignores_the_manager_group(warmcell):
    config = warmcell.folder / "c.conf"
    config.write_text(
        'manager = { listen = "127.0.0.1:1"; state_dir = "unused"; metrics = "127.0.0.1:2"; };\n'
        'pools = ( { name = "a"; }, { name = "b"; allocator = { plugin = "process"; }; } );'
    )
    assert warmcell("run", "--config", config, "--pool", "b", "--", "uname", "-r").out.strip() == os.uname().release
    assert not (warmcell.folder / "unused").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_leaves_nothing(warmcell, runtime, number):
    client, sandbox_id = start_waiting(warmcell, "--config", warmcell.write_config(runtime))
    os.killpg(client.pid, number)  # as a terminal would
    assert client.communicate() == (b"", b"") and client.returncode == 128 + number
    assert leftovers(warmcell, sandbox_id) == []


@pytest.mark.also_on("kata")
def test_interrupt_during_the_start_leaves_nothing(warmcell, runtime):
    client = warmcell.start("run", "--config", warmcell.write_config(runtime), "--", "sleep", "300")
    [sandbox_id] = wait_for(lambda: sandbox_ids(warmcell), "the start")
    client.send_signal(signal.SIGINT)
    client.communicate()
    assert client.returncode == 130 and leftovers(warmcell, sandbox_id) == []


def test_interrupt_releases_the_lease_of_a_shared_manager(warmcell, serve):
    manager = serve('min = 0; max = 0; allocator = { plugin = "process"; };')
    with warmcell.start("run", "-c", "echo started; sleep 300") as client:
        client.stdout.readline()
        assert manager.pool()["leased"] == 1
        client.send_signal(signal.SIGINT)
    assert manager.sandbox_ids() == []


def test_sigkill_of_the_client_leaves_nothing(warmcell, runtime):
    client, sandbox_id = start_waiting(warmcell, "--config", warmcell.write_config(runtime))
    client.kill()
    client.communicate()
    wait_for(lambda: not leftovers(warmcell, sandbox_id), "the private manager to clean up")


@pytest.mark.local_only
def test_sandbox_dies_with_a_killed_private_manager_and_the_next_one_sweeps(alone, runtime):
    client, sandbox_id = start_waiting(alone, "--config", alone.write_config(f'name = "other"; {runtime}'))
    [manager] = Path(f"/proc/{client.pid}/task/{client.pid}/children").read_text().split()
    os.kill(int(manager), signal.SIGKILL)
    client.communicate()
    wait_for(lambda: not processes_naming(sandbox_id), "the sandbox to die")
    assert client.returncode == 125 and leftovers(alone, sandbox_id)
    assert alone("run", "--", "true").err == ""
    assert leftovers(alone, sandbox_id) == []


@pytest.mark.parametrize("version", [None, "0.0~20221219.0", "release-20230101.0", "VERSION_MISSING"])
def test_missing_or_old_runsc_says_how_to_install_it(alone, version):
    folder = alone.folder / "bin"
    folder.mkdir()
    (folder / "bwrap").symlink_to("/usr/bin/bwrap")  # a fallback would be at hand
    if version:
        (folder / "runsc").write_text(f"#!/bin/sh\necho runsc version {version}\n")
        (folder / "runsc").chmod(0o755)
    alone.prefix += ["env", f"PATH={folder}"]
    result = alone("run", "--", "/bin/echo", "ran", status=125)
    assert result.out == "" and "bookworm-backports" in result.err
    assert "bookworm-backports" in alone("doctor", status=1).out
    assert "bookworm-backports" in alone("check", "--config", alone.write_config(""), status=2).err


def test_doctor_finds_both_allocators_working_for_root(alone):
    found = {entry["name"]: entry for entry in alone.json("doctor")["allocators"]}
    for name in ("gvisor", "process"):
        assert (found[name]["works"], found[name]["unenforced_limits"]) == (True, [])
    assert "run --config" in found["kubernetes"]["problem"]


def test_ordinary_user_gets_gvisor_and_is_told_what_is_not_enforced(ordinary):
    (ordinary.folder / "f").write_text("x")
    result = ordinary("run", "--copy", "f", "-c", "dmesg | grep -c 'Starting gVisor'; id -u; cat f; ! kill -0 1")
    assert result.out == "1\n1000\nx" and "not enforced: memory, cpus" in result.err
    assert not list(ordinary.folder.glob("warmcell-*"))
    gvisor, *_, process = ordinary.json("doctor")["allocators"]
    assert gvisor["works"] and gvisor["unenforced_limits"] == ["memory", "cpus"]
    assert not process["works"] and "subordinate ids" in process["problem"]


def test_ordinary_user_serves_on_the_default_socket(ordinary):
    with ordinary.start("serve", stderr=subprocess.PIPE) as manager:
        try:
            log = b"".join(iter(lambda: (line := manager.stderr.readline()) * (b"listening" not in line), b""))
            assert b"not enforced" in log
            assert ordinary("run", "--", "echo", "hi").out == "hi\n"
            assert ordinary.json("status")["pools"][0]["claims"] == 1
        finally:
            manager.terminate()


def test_ordinary_user_with_subordinate_ids_gets_the_process_allocator(ordinary, warmcell):
    give_subordinate_id(ordinary, warmcell.folder / "etc")
    config = ordinary.write_config('allocator = { plugin = "process"; };')
    mapping = ordinary("run", "--config", config, "-c", "touch f; cat /proc/self/uid_map").out
    assert mapping.split() == ["0", str(ORDINARY_UID), "1", "1000", "700000", "1"]
