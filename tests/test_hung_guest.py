"""No call waits for ever on a guest that has stopped answering."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import warmcell as sdk
from support.harness import remains_of, wait_for
from support.processes import sandbox_process

pytestmark = pytest.mark.local_only
ON_DEMAND = "min = 0; max = 0;"


def serving_process(manager, sandbox):
    """gVisor's kernel, or the guest's server, which is the first child of its first process."""
    pid = sandbox_process(manager, sandbox.id)
    if manager.warmcell.runtime.isolation == "user-kernel":
        return pid
    return int(subprocess.check_output(["pgrep", "--oldest", "--parent", str(pid)]))


def stall(manager, sandbox):
    """With a process in it, so that it is not asleep, and its shim has no reason to wake it."""
    sandbox.sh("sleep 600 &")
    pid = serving_process(manager, sandbox)
    os.kill(pid, signal.SIGSTOP)
    return pid


def test_command_fails_soon_after_its_timeout_and_a_stall_costs_nothing_else_twenty_times_over(serve, runtime):
    manager = serve(runtime + ON_DEMAND)

    def trial(sandbox):
        with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as client, ThreadPoolExecutor() as threads:
            for _ in range(2):
                pid = stall(manager, sandbox)
                patient = threads.submit(sandbox.exec, "--timeout", "10m", "--", "echo", "waited")
                with pytest.raises(sdk.TimedOutError, match="does not answer"):
                    client.run("true", timeout=2)
                os.kill(pid, signal.SIGCONT)
                assert patient.result().out == "waited\n"

    with ThreadPoolExecutor(10) as threads:
        list(threads.map(trial, [manager.claim() for _ in range(10)]))


def test_lease_of_a_guest_that_stays_hung_ends_with_that_reason(serve, runtime, warmcell):
    manager = serve(runtime + ON_DEMAND, settings='audit = "audit.log";')
    called, uncalled, neighbour = (manager.claim() for _ in range(3))
    neighbour.sh("sleep 600 &")
    stall(manager, called)
    stall(manager, uncalled)
    assert "does not answer" in called.exec("--timeout", "1s", "--", "true", status=125).err
    failure = warmcell("ls", called.id, status=1).err
    assert re.search(r"has ended: it hung: its guest did not answer for [3-9]\d s", failure)
    wait_for(lambda: not any(remains_of(each.id, manager.state) for each in (called, uncalled)), "both to go")
    assert (warmcell.folder / "audit.log").read_text().count('"hung"') == 2
    assert list(manager.leases()) == [neighbour.id] and neighbour.count("sleep") == 1
