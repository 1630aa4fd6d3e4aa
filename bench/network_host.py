"""A network namespace that a benchmark makes for itself, with one other host."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
SINK = "203.0.113.10", 7000
SINK_PROGRAM = f"""
import socket
server, buffer = socket.create_server(("", {SINK[1]})), bytearray(1 << 20)
print(flush=True)
while True:
    with server.accept()[0] as connection:
        while connection.recv_into(buffer):
            pass
"""


def run(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the pool did not get ready")
        time.sleep(0.05)


def enter_own_namespaces() -> None:
    """For mounts and the network. Call it before any thread starts."""
    clone_newns, clone_newnet = 0x20000, 0x40000000
    if os.geteuid() != 0 or ctypes.CDLL(None).unshare(clone_newns | clone_newnet) != 0:
        sys.exit("bench/run: run it as root, with the right to make namespaces")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up, as after Ctrl-C
    os.environ["PATH"] += ":/usr/sbin"
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")


@contextmanager
def other_host() -> Iterator[None]:
    """It reads and discards all that it is sent."""
    with subprocess.Popen(["unshare", "--net", sys.executable, "-c", SINK_PROGRAM], stdout=subprocess.PIPE) as sink:
        try:
            assert sink.stdout and sink.stdout.readline()
            run("ip", "link", "add", "wan", "type", "veth", "peer", "name", "wan", "netns", str(sink.pid))
            for pid, address in ((os.getpid(), "203.0.113.1"), (sink.pid, SINK[0])):
                ip = ["nsenter", f"--net=/proc/{pid}/ns/net", "ip"]
                run(*ip, "address", "add", f"{address}/24", "dev", "wan")
                run(*ip, "link", "set", "wan", "up")
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
            yield
        finally:
            sink.kill()
