"""The shim beside a local sandbox: what it holds, what it cannot do, and how its life is tied to the sandbox's."""

import base64
import contextlib
import errno
import os
import platform
import signal
import socket
import subprocess
from pathlib import Path

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from support import wire
from support.harness import Manager, remains_of, wait_for
from support.processes import call_as, is_stopped, memory_of, sandbox_process, shim_of, signaller_of, status_of

pytestmark = pytest.mark.local_only


def test_shim_has_no_privilege_and_a_user_of_its_own(manager, sandbox):
    other = manager.claim()
    shims = [status_of(shim_of(each.id)) for each in (sandbox, other)]
    for shim in shims:
        assert [int(shim[name], 16) for name in ("CapEff", "CapPrm", "CapAmb")] == [0, 0, 0]
        assert (shim["NoNewPrivs"], shim["Seccomp"], shim["Groups"].strip(), shim["Threads"]) == ("1", "2", "", "1")
        [own] = set(shim["Uid"].split() + shim["Gid"].split())
        assert int(own) > 2_000_000_000
    assert shims[0]["Uid"] != shims[1]["Uid"]
    assert "536870912" in Path(f"/proc/{shim_of(sandbox.id)}/limits").read_text()
    assert int(status_of(signaller_of(sandbox.id))["CapPrm"], 16) == 1 << 5  # CAP_KILL
    other.release()


def test_shim_holds_no_file_but_its_log_and_its_cgroups_counts(sandbox):
    held = [os.readlink(path) for path in Path(f"/proc/{shim_of(sandbox.id)}/fd").iterdir()]
    files = {Path(name).name for name in held if name.startswith("/")}
    assert files <= {"null", "shim.log", "memory.stat", "memory.usage_in_bytes", "memory.current", "memory.events"}
    assert "shim.log" in files and not any("pidfd" in name for name in held)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it has the numbers and registers of x86-64")
def test_shim_cannot_open_a_file_or_a_connection(sandbox):
    """Each has a bad argument, so a process that may make the call gets another error, and does no harm."""
    calls = {
        "open": (2, 0, 0),
        "openat": (257, -100, 0, 0),
        "openat to write": (257, -100, 0, os.O_WRONLY),
        "openat to create": (257, -100, 0, os.O_CREAT),
        "openat2": (437, -100, 0, 0, 0),
        "socket": (41, 999, 0, 0),
        "connect": (42, -1, 0, 0),
        "sendto": (44, -1, 0, 0, 0, 0, 0),
        "execve": (59, 0, 0, 0),
        "kill": (62, 2**22 + 1, 0),
        "unlink": (87, 0),
        "ioctl": (16, -1, 0x5412, 0),
        "mmap of code": (9, 0, 0, 7, 0x22, -1, 0),
    }
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as free:
        free.stdin.write(b"\n")
        free.stdout.readline()
        for pid, is_confined in ((shim_of(sandbox.id), True), (signaller_of(sandbox.id), True), (free.pid, False)):
            for name, call in calls.items():
                wait_for(lambda pid=pid: "sleeping" in status_of(pid)["State"], "it to wait")
                reads_proc = (pid, name) == (signaller_of(sandbox.id), "openat")
                assert (call_as(pid, *call) == -errno.EPERM) == (is_confined and not reads_proc), name
    assert sandbox.sh("echo alive") == "alive\n"


def private_key_in(pid, certificate):
    """OpenSSL holds it as a little-endian number."""
    public = x509.load_pem_x509_certificate(certificate.encode()).public_key().public_numbers()
    pieces = {memory[at : at + 32] for memory in memory_of(pid) for at in range(0, len(memory), 16)}
    for piece in (piece for piece in pieces if len(set(piece)) > 22):
        with contextlib.suppress(ValueError):
            key = ec.derive_private_key(int.from_bytes(piece, "little"), ec.SECP256R1())
            if key.public_key().public_numbers() == public:
                return piece
    return None


def sandbox_memory(kernel):
    """gVisor keeps all of it in one file in memory, most of which is holes."""
    for path in Path(f"/proc/{kernel}/fd").iterdir():
        if "runsc-memory" in os.readlink(path):
            with open(path, "rb", 0) as file, contextlib.suppress(OSError):  # at the end
                while True:
                    start = file.seek(file.tell(), os.SEEK_DATA)
                    size = file.seek(start, os.SEEK_HOLE) - start
                    yield os.pread(file.fileno(), size, start)


@pytest.mark.plain_only
def test_no_memory_inside_gvisor_holds_the_key(serve):
    manager = serve("min = 0; max = 0;")
    sandbox = manager.claim()
    marker = os.urandom(16).hex()
    sandbox.sh(f"echo {marker} >file")
    key = private_key_in(shim_of(sandbox.id), sandbox.handle["sandbox_certificate"])
    inside = list(sandbox_memory(sandbox_process(manager, sandbox.id)))
    assert key and any(marker.encode() in piece for piece in inside)
    encoded = [base64.b64encode(key[::-1][skip : skip + 24]) for skip in range(3)]
    for form in (key, key[::-1], *encoded, b"PRIVATE KEY"):
        assert not any(form in piece for piece in inside)


@pytest.mark.plain_only
def test_guest_has_neither_tls_nor_grpc(build):
    def names(program):
        return subprocess.check_output(["nm", build / "guest" / program], text=True)

    guest, shim = names("warmcell-guest"), names("warmcell-shim")
    assert all(word in shim and word not in guest for word in ("SSL_CTX_new", "EVP_Digest", "nghttp2_"))
    assert "grpc_" not in guest + shim


def test_client_cannot_reach_the_bootstrap_calls(sandbox):
    with wire.channel_to(sandbox) as channel:
        for name in ("Ping", "Probe", "InitializeTLS"):
            assert wire.code_of(wire.call, channel, f"Bootstrap/{name}", sandbox_id=sandbox.id) == "UNIMPLEMENTED"
        assert wire.run(channel, b"echo ok") == (b"ok\n", 0)


def test_request_that_is_too_large_or_compressed_is_refused_and_the_connection_goes_on(sandbox):
    with wire.channel_to(sandbox) as channel:
        with pytest.raises(grpc.RpcError, match=f"RESOURCE_EXHAUSTED(.|\n)*{8 << 20} bytes"):
            wire.run(channel, bytes(50 << 20))
        stat = wire.stub(channel, "Guest/Stat")
        request = wire.message("StatRequest", path=b"a/" * 500)
        assert wire.code_of(stat, request, compression=grpc.Compression.Gzip) == "UNIMPLEMENTED"
        assert wire.run(channel, b"echo ok") == (b"ok\n", 0)
    assert int(status_of(shim_of(sandbox.id))["VmHWM"].split()[0]) < 24 << 10


def test_silent_connections_neither_shut_the_client_out_nor_grow_the_shim(sandbox):
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(sandbox.handle["endpoint"].removeprefix("unix:"))
        assert sandbox.sh("echo ok") == "ok\n"
        assert len(os.listdir(f"/proc/{shim_of(sandbox.id)}/fd")) < 150


@pytest.mark.parametrize("victim", [shim_of, signaller_of])
def test_lease_ends_with_the_shim_which_is_never_restarted(manager, victim):
    sandbox = manager.claim()
    os.kill(victim(sandbox.id), signal.SIGKILL)
    wait_for(lambda: not remains_of(sandbox.id, manager.state), "the sandbox to go")
    assert sandbox.id not in manager.leases()


@pytest.mark.parametrize("first", ["shim", "sandbox", "signaller"])
def test_sleeping_sandbox_and_its_shim_die_together_with_no_manager(serve, first):
    manager = serve("min = 0; max = 0;")
    sandbox = manager.claim()
    pids = {"shim": shim_of(sandbox.id), "sandbox": sandbox_process(manager, sandbox.id)}
    wait_for(lambda: is_stopped(pids["sandbox"]), "it to sleep")
    manager.kill()
    if first == "signaller":  # then only the next manager can end the sandbox
        del pids["sandbox"]
    os.kill(pids.get(first) or signaller_of(sandbox.id), signal.SIGKILL)
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in pids.values()), "them to end")
    manager.start()
    wait_for(lambda: not remains_of(sandbox.id, manager.state), "the sweep")
    assert not manager.leases()


@pytest.mark.plain_only
def test_shim_of_an_ordinary_user_is_confined_and_puts_gvisor_to_sleep(ordinary):
    manager = Manager(ordinary, "min = 0; max = 0;")
    sandbox = manager.claim()
    wait_for(lambda: is_stopped(sandbox_process(manager, sandbox.id)), "it to sleep")
    assert sandbox.sh("echo awake") == "awake\n"
    shim = status_of(shim_of(sandbox.id))
    assert (shim["Seccomp"], int(shim["CapPrm"], 16)) == ("2", 0)
    assert manager.stop() == 0
