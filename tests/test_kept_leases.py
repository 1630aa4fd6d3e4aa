"""A lease ends only when its client is done or gone, and a claim is not lost to a restart."""

import contextlib
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

import warmcell as sdk
from support.cutter import Cutter
from support.harness import wait_for

POOL = "min = 1; max = 2;"
CLAIM = "import sys, warmcell; s = warmcell.Sandbox.create(key=('t', 's')); print(s.id); s.detach()"


def start_python(warmcell, script, **env):
    env = warmcell.env | {"PYTHONPATH": str(Path(sdk.__file__).parents[1])} | env
    env["PATH"] = f"{warmcell.build}:{env['PATH']}"
    return subprocess.Popen([sys.executable, "-Bc", script], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def run_python(warmcell, script, **env):
    process = start_python(warmcell, script, **env)
    out, err = (stream.decode() for stream in process.communicate(timeout=120))
    assert process.returncode == 0, err
    return out, err


@pytest.fixture(params=["c", "python"])
def start_claim(request, warmcell):
    """A process that claims with the key t/s, and prints the id."""
    if request.param == "c":
        return lambda **env: warmcell.start("claim", "--key", "t/s", env=env)
    return lambda **env: start_python(warmcell, CLAIM, **env)


def seconds_left(manager, sandbox):
    return datetime.fromisoformat(manager.leases()[sandbox.id]["expires_at"]).timestamp() - time.time()


@pytest.mark.parametrize("command", ["exec", "shell"])
def test_command_keeps_its_lease_alive_and_no_longer(serve, warmcell, command):
    manager = serve(POOL)
    sandbox = manager.claim("--ttl", "3s")
    program = ["--", "sh"] if command == "exec" else []
    assert warmcell(command, sandbox.id, *program, input=b"sleep 6; echo kept\n").out == "kept\n"
    wait_for(lambda: not manager.leases(), "the lease to expire", timeout=20)


def test_command_does_not_shorten_a_lease(serve, warmcell):
    manager = serve(POOL)
    sandbox = manager.claim("--ttl", "3s")
    warmcell("renew", sandbox.id, "--ttl", "1h")
    sandbox.sh("sleep 2")
    assert seconds_left(manager, sandbox) > 3000


def test_command_runs_and_returns_while_the_manager_is_stalled(serve):
    manager = serve(POOL)
    sandbox = manager.claim()
    manager.process.send_signal(signal.SIGSTOP)
    assert sandbox.sh("echo on") == "on\n"


@pytest.mark.parametrize("trouble", ["stall", "restart"])
def test_each_lease_has_time_to_renew_after_the_manager_was_away(serve, trouble):
    manager = serve(POOL)
    with sdk.Sandbox.create(manager=manager.socket, ttl=3) as renewing:
        silent = manager.claim("--ttl", "3s")
        if trouble == "stall":
            manager.process.send_signal(signal.SIGSTOP)
        else:
            manager.kill()
        time.sleep(5)
        back = time.monotonic()
        if trouble == "stall":
            manager.process.send_signal(signal.SIGCONT)
        else:
            manager.start()
        assert seconds_left(manager, silent) + time.monotonic() - back > 29
        assert renewing.run("echo on").stdout == "on\n"


def test_lease_outlasts_a_stall_that_no_signal_tells_of(serve):
    """A tracer stops it, as a frozen cgroup or a suspended machine would."""
    manager = serve(POOL)
    sandbox = manager.claim("--ttl", "3s")
    hold = f"import ctypes, time; t = ctypes.CDLL(None).ptrace; assert t(0x4206, {manager.process.pid}, 0, 0) == 0"
    subprocess.run([sys.executable, "-c", f"{hold}; t(0x4207, {manager.process.pid}, 0, 0); time.sleep(6)"], check=True)
    assert seconds_left(manager, sandbox) > 15


FORK = """
import os, sys, warmcell
with warmcell.Sandbox.create() as sandbox:
    if not os.fork():
        sys.exit(0)
    os.wait()
    print(sandbox.run("echo on").stdout, end="")
"""


@pytest.mark.parametrize("private", [False, True])
def test_forked_child_that_exits_leaves_its_parents_sandbox(serve, warmcell, private):
    if not private:
        serve(POOL)
    assert run_python(warmcell, FORK)[0] == "on\n"


@pytest.mark.parametrize("private", [False, True])
def test_detach_says_when_the_sandbox_will_not_last(serve, warmcell, private):
    if not private:
        serve(POOL)
    assert ("`warmcell serve`" in run_python(warmcell, CLAIM)[1]) == private


@pytest.mark.parametrize("restart", [False, True])
def test_claim_whose_reply_is_lost_frees_its_key(serve, warmcell, start_claim, restart):
    manager = serve(POOL)
    relay = Cutter(warmcell.folder / "relay", manager.socket, b"BEGIN CERTIFICATE")
    with contextlib.closing(relay), start_claim(WARMCELL_MANAGER=relay.address) as first:
        assert relay.swallowed.wait(60)
        first.kill()
    [lost] = manager.leases()
    if restart:
        manager.kill()
        manager.start()
    second = start_claim().communicate(timeout=90)[0].decode().strip()
    assert list(manager.leases()) == [second] != [lost]

    manager.kill()
    manager.start()
    assert b"already has a sandbox" in start_claim().communicate(timeout=90)[1]
    assert list(manager.leases()) == [second]


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_waiting_claim_is_granted_by_the_next_manager(serve, start_claim, stop):
    manager = serve("min = 0; max = 1; capacity = 1;")
    only = manager.claim()
    claim = start_claim()
    manager.wait_until(waiting=1)
    getattr(manager, stop)()
    time.sleep(1)  # longer than three tries at once would take
    manager.start()
    only.release()
    out, err = claim.communicate(timeout=90)
    assert list(manager.leases()) == [out.decode().strip()], err
