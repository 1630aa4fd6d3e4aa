"""An idle gVisor sandbox is stopped, and nothing can tell."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import warmcell as sdk
from support.harness import wait_for
from support.processes import is_stopped, sandbox_process, shim_of, signaller_of, wake_ups
from support.world import GOOD

pytestmark = pytest.mark.plain_only
ON_DEMAND = "min = 0; max = 0;"


def await_sleep(manager, sandbox_id):
    kernel = sandbox_process(manager, sandbox_id)
    wait_for(lambda: is_stopped(kernel), "the sandbox to sleep")
    return kernel


def test_idle_lease_runs_nothing_and_wakes_with_no_manager(serve):
    manager = serve(ON_DEMAND)
    sandbox = manager.claim()
    sandbox.sh("export A=1; echo kept >file")
    manager.kill()
    for _ in range(2):
        pids = await_sleep(manager, sandbox.id), shim_of(sandbox.id), signaller_of(sandbox.id)

        def is_still(pids=pids):
            before = list(map(wake_ups, pids))
            time.sleep(1.5)  # longer than any timer of theirs
            return before == list(map(wake_ups, pids))

        wait_for(is_still, "all three to stay off the CPU", timeout=10)
        assert sandbox.sh("echo $A; cat file") == "1\nkept\n"
    manager.start()


@pytest.mark.parametrize("pause_ready", ["true", "false"])
def test_ready_sandbox_sleeps_unless_the_pool_says_otherwise(serve, pause_ready):
    manager = serve(f'min = 2; max = 2; allocator = {{ plugin = "gvisor"; pause_ready = {pause_ready}; }};')
    manager.wait_until(ready=2)
    ids = manager.sandbox_ids()
    claimed = manager.claim()
    assert claimed.sh("sleep 0.5; echo awake") == "awake\n"
    await_sleep(manager, claimed.id)
    [ready] = set(ids) - {claimed.id}
    assert is_stopped(sandbox_process(manager, ready)) == (pause_ready == "true")


def test_sandbox_is_not_left_stopped_while_a_stub_runs(serve):
    """A stub that waits for a stopped kernel spins. Here one computes, and the request is made in the shim's place."""
    manager = serve(ON_DEMAND)
    sandbox = manager.claim()
    kernel = sandbox_process(manager, sandbox.id)
    with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as client:
        busy = client.start("echo; while :; do :; done")
        wait_for(lambda: is_computing(kernel), "the loop to start")
        with open(f"/proc/{signaller_of(sandbox.id)}/fd/1", "wb", 0) as requests:
            requests.write(b"\1")
            wait_for(lambda: is_stopped(kernel), "a first try")
            wait_for(lambda: not is_stopped(kernel), "it to be let go on")
            requests.write(b"\0")
        busy.kill()
    await_sleep(manager, sandbox.id)


def is_computing(pid):
    """Whether a process below this one has had half a second of CPU."""
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return any(int(Path(f"/proc/{c}/schedstat").read_text().split()[0]) > 5e8 or is_computing(c) for c in children)


TICKS = "for i in $(seq 30); do date +%s.%N; sleep 0.1; done >ticks"


@pytest.mark.parametrize("how", ["start", "ampersand", "daemon"])
def test_background_job_keeps_time_while_its_client_is_silent(serve, how):
    manager = serve(ON_DEMAND)
    sandbox = manager.claim()
    with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as client:
        if how == "start":
            client.start(TICKS)
        else:
            client.run(f"{TICKS} &" if how == "ampersand" else f"(setsid bash -c '{TICKS}' &) </dev/null >&- 2>&-")
        await_sleep(manager, sandbox.id)
        asleep_at = time.time()
        ticks = [float(line) for line in client.run("cat ticks").stdout.split()]
    assert len(ticks) == 30 and ticks[-1] < asleep_at + 0.1


def test_clocks_are_right_after_sleep(serve):
    manager = serve(ON_DEMAND)
    sandbox = manager.claim()

    def clocks():
        before = time.time()
        wall, uptime = map(float, sandbox.sh("date +%s.%N; cut -d' ' -f1 /proc/uptime").split())
        assert before - 0.1 < wall < time.time() + 0.1
        return wall - uptime

    booted = clocks()
    await_sleep(manager, sandbox.id)
    time.sleep(3)  # what the clocks would be behind by
    assert abs(clocks() - booted) < 1.5


def test_calls_that_race_with_falling_asleep_are_never_lost(serve):
    manager = serve(ON_DEMAND)

    def race(seed):
        """The guest reports after 200 ms, and the shim stops it 30 ms later."""
        sandbox, chance, slept = manager.claim(), random.Random(seed), 0
        kernel = sandbox_process(manager, sandbox.id)
        with sdk.Sandbox.connect(sandbox.handle_path.read_text()) as client:
            for turn in range(40):
                time.sleep(chance.uniform(0.19, 0.26))
                slept += is_stopped(kernel)
                assert client.run(f"echo {turn}", timeout=30).stdout == f"{turn}\n"
        return slept

    with ThreadPoolExecutor(3) as threads:
        assert 0 < sum(threads.map(race, range(3))) < 120


LATE_READER = """
import socket
server = socket.create_server(("", 7100))
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
print(flush=True)
connection = server.accept()[0]
input()
print(len(connection.makefile("rb").read()))
"""


def test_what_a_command_wrote_to_a_connection_arrives_though_the_sandbox_fell_asleep_first(world, warmcell):
    reader = world.internet.start(sys.executable, "-c", LATE_READER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    reader.stdout.readline()
    with world.manager(warmcell, world.pool("nftables", "gvisor", size=0)) as manager:
        sandbox = manager.claim("--allow", f"{GOOD}:7100")
        sandbox.sh(f"head -c 200000 /dev/zero >/dev/tcp/{GOOD}/7100")
        await_sleep(manager, sandbox.id)
        assert reader.communicate(b"\n", timeout=90)[0] == b"200000\n"
        await_sleep(manager, sandbox.id)
