"""When memory runs out, the command that uses the most ends and says why, and the sandbox lives on."""

import shlex

import pytest

from support.harness import remains_of, wait_for
from test_mcp import Connection

pytestmark = pytest.mark.local_only

SMALL = 'min = 0; max = 0; sandbox = { memory = "128M"; disk = "32M"; };'
WORDS = "the sandbox ran out of memory; sandbox.memory is 128M"
GROWER = """
import threading, time
threading.Thread(target=time.sleep, args=[999]).start()
held = []
while True:
    held.append(b"a" * (50 << 20))
"""
LIST = "python3 -c 'x = list(range(10**8))'"
HOGS = {
    "list": LIST,
    "pipeline": f"{LIST} | wc -l",
    "second thread": f"python3 -c {shlex.quote(GROWER)}",
    "four at once": f"seq 4 | xargs -P4 -n1 python3 -c {shlex.quote(GROWER)}",
    "one piece": "python3 -c 'x = b\"a\" * (4 << 30)'; touch went-on",
}


@pytest.fixture
def small(serve, runtime):
    return serve(runtime + SMALL).claim()


def kernel_kills(sandbox):
    for cgroup in remains_of(sandbox.id, "/dev/null"):
        for name in ("memory.oom_control", "memory.events"):
            try:
                with open(f"{cgroup}/{name}") as counts:
                    return int(dict(line.split() for line in counts)["oom_kill"])
            except OSError:
                continue
    raise AssertionError("it has no memory cgroup")


def exhaust(client, script):
    result = client.run(script, timeout=120)
    assert (result.exit_code, result.out_of_memory, result.timed_out) == (137, True, False), result
    assert client.run("cat kept; ls; pgrep -c python3").stdout == "my work\nkept\n0\n"


@pytest.mark.parametrize("hog", HOGS)
@pytest.mark.parametrize("connect", ["python"], indirect=True)
def test_only_the_command_ends_twenty_times_over(small, connect, hog):
    client = connect(small.handle_path.read_text())
    client.run("echo my work >kept")
    for _ in range(20):
        exhaust(client, HOGS[hog])
    assert kernel_kills(small) == 0
    assert client.run("python3 -c \"b'x' * (80 << 20)\"").exit_code == 0


WAVERER = """
held = []
while True:
    held.append(b"a" * (200 << 10))
    passing = b"a" * (200 << 10)
    del passing
"""


@pytest.mark.parametrize("connect", ["python"], indirect=True)
def test_command_whose_memory_wavers_around_the_limit_is_ended_in_time(small, connect):
    """The kernel reports one crossing. By the time that the shim looks, the usage may be just below again."""
    client = connect(small.handle_path.read_text())
    client.run("echo my work >kept")
    for _ in range(20):
        exhaust(client, f"MALLOC_MMAP_THRESHOLD_=65536 python3 -c {shlex.quote(WAVERER)}")
    assert kernel_kills(small) == 0


def test_only_the_command_ends_under_default_settings(sandbox, client):
    client.run("echo my work >kept")
    in_one_system_call = 'truncate -s 3G /tmp/f; python3 -c \'open("/tmp/f", "rb").read()\''
    for script in (*HOGS.values(), in_one_system_call):
        exhaust(client, script)
    assert not client.run("kill -9 $$").out_of_memory


def test_largest_command_ends_and_the_others_go_on(small, connect):
    client = connect(small.handle_path.read_text())
    client.run("mkfifo /tmp/fifo")
    modest = client.start('python3 -c \'x = b"a" * (20 << 20); print(open("/tmp/fifo").read())\'')
    client.run("sleep 300 &")
    assert client.start(LIST).wait().out_of_memory
    client.run("printf alive >/tmp/fifo")
    assert modest.wait().stdout == "alive\n" and small.count("sleep") == 1


def test_workers_that_share_their_memory_are_not_taken_for_the_hog(small):
    server = "import os, time; x = b'a' * (30 << 20); os.fork(), os.fork(), os.fork(); x.count(b'b'); time.sleep(300)"
    small.sh(f'python3 -c "{server}" &')
    wait_for(lambda: small.count("python3") == 8, "the workers")
    small.exec("-c", LIST, status=137)
    assert small.count("python3") == 8


def test_hog_that_a_command_left_behind_is_ended_too(small):
    small.sh(f"(sleep 0.5; setsid {LIST}; touch went-on) & sleep 300 &")
    small.sh("tail -f /dev/null &")
    wait_for(lambda: small.count("sleep") == 0, "all that the first command left to end")
    assert small.count("python3") == 0 and small.count("tail") == 1 and small.sh("ls") == ""


def test_page_cache_is_no_reason_to_end_a_command_and_hides_no_hog(serve, runtime, warmcell):
    (warmcell.folder / "data").mkdir()
    with open(warmcell.folder / "data/large", "wb") as large:
        large.truncate(1 << 30)
    sandbox = serve(runtime + SMALL.replace("disk", 'mounts = [ "data:/data" ]; disk')).claim()
    assert sandbox.sh("cat /data/large | wc -c") == f"{1 << 30}\n"
    assert WORDS in sandbox.exec("-c", LIST, status=137).err
    assert kernel_kills(sandbox) == 0


def test_sandbox_that_the_kernel_ends_for_memory_says_so(serve):
    """gVisor cannot end a process in the middle of this system call."""
    small = serve(SMALL).claim()
    populate = "import mmap; mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)"
    error = small.exec("--", "python3", "-c", populate, status=125).err
    assert "it ran out of memory" in error and "sandbox.memory" in error


def test_cli_and_mcp_name_the_limit_and_the_setting(small):
    assert WORDS in small.exec("-c", f"{LIST} | wc -l", status=137).err
    mcp = Connection(small.warmcell)
    with mcp.process:
        text = mcp.call("run_command", command=LIST)
    assert WORDS in text and text.endswith("[exit code 137]")
