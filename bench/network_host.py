"""A manager with a policy, and one other host, in a network namespace that the benchmark makes for itself."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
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


class Pool:
    def __init__(self, folder: Path, pid: int) -> None:
        self.address = f"unix:{folder}/manager.sock"
        self.folder = folder
        self.pid = pid

    def cli(self, *args: str) -> str:
        return run("env", f"WARMCELL_HOME={self.folder}/home", BUILD / "warmcell", "--manager", self.address, *args)

    def status(self) -> dict[str, int]:
        return dict(json.loads(self.cli("status", "--json"))["pools"][0])

    def is_settled(self) -> bool:
        status = self.status()
        return status["ready"] == status["target"] and not status["destroying"] and not status["provisioning"]

    def repairs(self) -> int:
        return (self.folder / "log").read_text().count("its rules are back")

    @contextmanager
    def timer(self) -> Iterator[Callable[[str], float]]:
        """Milliseconds for a request; see network_measure.c."""
        argv = [str(BUILD / "bench/network_measure"), self.address]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def time_of(request: str) -> float:
                assert process.stdin and process.stdout
                print(request, file=process.stdin, flush=True)
                return int(process.stdout.readline()) / 1000

            yield time_of

    @contextmanager
    def unfiltered(self) -> Iterator[None]:
        """Leaves the same links and NAT with no rule and no program. The manager is stopped, or it would object."""
        repairs = self.repairs()
        os.kill(self.pid, signal.SIGSTOP)
        try:
            nat = "add table ip bare; add chain ip bare out { type nat hook postrouting priority 100; }"
            run("nft", f"flush ruleset; {nat}; add rule ip bare out oifname wan masquerade")
            for qdisc in json.loads(run("tc", "-json", "qdisc")):
                if qdisc["kind"] == "clsact":
                    run("tc", "qdisc", "del", "dev", qdisc["dev"], "clsact")
            yield
            run("nft", "flush ruleset")
        finally:
            os.kill(self.pid, signal.SIGCONT)
        wait_for(lambda: self.repairs() > repairs)


@contextmanager
def served(policy: str, allocator: str, warm: int) -> Iterator[Pool]:
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as name:
        folder = Path(name)
        (folder / "conf").write_text(f"""
            manager = {{ listen = "unix:manager.sock"; state_dir = "state"; }};
            pools = ( {{ name = "default"; min = {warm}; max = {warm}; sandbox = {{ cpus = {os.cpu_count()}; }};
                allocator = {{ plugin = "{allocator}"; }}; policy = {{ plugin = "{policy}"; resolver = "{SINK[0]}"; }};
                egress = {{ permit = [ "*.test", "0.0.0.0/0:1-65535" ]; }}; }} );
        """)
        argv = [str(BUILD / "warmcell"), "serve", "--config", str(folder / "conf")]
        with (folder / "log").open("w") as log, subprocess.Popen(argv, stderr=log) as process:
            try:
                pool = Pool(folder, process.pid)
                wait_for(lambda: (folder / "manager.sock").exists() or process.poll() is not None)
                if process.poll() is not None:
                    raise RuntimeError((folder / "log").read_text())
                wait_for(pool.is_settled)
                yield pool
            finally:
                process.terminate()
