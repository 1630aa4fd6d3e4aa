"""Plugins, disks and clients that misbehave leave the pool healthy, and others are served meanwhile."""

import contextlib
import os
import resource
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from support import wire
from support.harness import PROCESS, Sandbox, as_user, free_port, remains_of, wait_for
from support.processes import shim_of, status_of

TWO = f"{PROCESS} max = 2;"
WAYS = ("failed", "hung", "twice")


def both_listeners(warmcell, port):
    warmcell("certs", "certs", "--client", "alice")
    listen = f'listen = [ "unix:state/m.sock", "127.0.0.1:{port}" ]; tls = {{ dir = "certs/manager"; }};'
    return listen, {"WARMCELL_MANAGER": f"127.0.0.1:{port}", "WARMCELL_TLS_DIR": "certs/clients/alice"}


@pytest.mark.parametrize("build", ["sanitized"], indirect=True)
def test_allocator_and_policy_that_fail_hang_or_answer_twice_at_each_step(serve, warmcell):
    """One pool for each, so that their deadlines pass together. Each plugin strikes again after the restart."""

    def pool(call, how, is_policy):
        fault = f'how = "{how}"; {"fail_first" if is_policy else "call"} = "{call}";'
        inner = warmcell.build / "plugins/process.so"
        return f"""name = "{call}-{how}"; min = 0; max = 0;
                   allocator = {{ plugin = "saboteur"; inner = "{inner}"; {"" if is_policy else fault} }};
                   policy = {{ plugin = "witness"; {fault if is_policy else ""} }};"""

    allocator_calls, policy_calls = ["list", "create", "adopt", "destroy"], ["reconcile", "attach", "apply", "detach"]
    cases = [(call, how, call in policy_calls) for call in allocator_calls + policy_calls for how in WAYS]
    names = [f"{call}-{how}" for call, how, _ in cases]
    manager = serve(*(pool(call, how, is_policy) for call, how, is_policy in cases))

    def claim(name):
        return manager.claim("--pool", name, "--wait", "60s")

    with ThreadPoolExecutor(len(names)) as threads:
        sandboxes = list(threads.map(claim, names))
        log = manager.log
        manager.kill()
        manager.start()
        assert set(threads.map(lambda sandbox: sandbox.sh("echo ok"), sandboxes)) == {"ok\n"}
        wait_for(lambda: len(manager.sandbox_ids()) == len(names), "the sandboxes of failed steps to go")
        assert sorted(manager.leases()) == manager.sandbox_ids()
        list(threads.map(lambda sandbox: sandbox.release(), sandboxes))

    log += manager.log
    for name, (call, how, is_policy) in zip(names, cases, strict=True):
        lines = [line for line in log.splitlines() if f'"{name}"' in line]
        assert any(f"witness: {call} " in line and how in line if is_policy else "struck" in line for line in lines)
    for status in warmcell.json("status")["pools"]:
        assert [status[state] for state in ("provisioning", "leased", "waiting", "destroying")] == [0] * 4, status
    assert not manager.sandbox_ids() and not any(remains_of(sandbox.id, manager.state) for sandbox in sandboxes)


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m,mode=755", "none", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


def test_full_state_disk_refuses_claims_and_ends_no_lease(serve, warmcell):
    too_many = [f"--allow={i}.{'a' * 63}.{'b' * 63}.{'c' * 63}.test" for i in range(1000)]
    with small_disk(warmcell.folder / "state") as disk:
        policy = 'policy = { plugin = "witness"; }; egress = { permit = [ "*.test" ]; };'
        manager = serve(TWO + policy, settings='audit = "state/audit.log";')
        held = [manager.claim()]
        manager.wait_until(ready=2)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(5 << 20))

        assert "lease store" in warmcell("claim", *too_many, status=1).err
        assert "lease store" in warmcell("allow", held[0].id, *(rule[8:] for rule in too_many), status=1).err
        while (result := warmcell("claim", "--wait", "500ms", status=None)).returncode == 0:
            held.append(Sandbox(warmcell, result.out.strip()))  # the store uses its log's room again
        assert "disk is full" in result.err or "No space" in result.err
        assert held[0].sh("echo ok") == "ok\n" and list(manager.leases()) == [sandbox.id for sandbox in held]

        (disk / "filler").unlink()
        held.append(manager.claim())
        manager.wait_until(ready=2, provisioning=0, destroying=0)
        manager.kill()
        manager.start()
        assert list(manager.leases()) == [sandbox.id for sandbox in held]
        assert manager.stop() == 0 and not manager.sandbox_ids()


def test_manager_without_descriptors_recovers_on_every_listener(serve, warmcell):
    port, metrics = free_port(), free_port()
    listen, remote = both_listeners(warmcell, port)
    manager = serve(TWO, listen=listen, settings=f'metrics = "127.0.0.1:{metrics}";')
    held = manager.claim()
    manager.wait_until(ready=2)
    pid = manager.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)

    with wire.plain(manager.socket) as channel, contextlib.ExitStack() as knocks:
        wire.call(channel, "Manager/Status")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        for number in (port, metrics):
            knocks.enter_context(socket.create_connection(("127.0.0.1", number)))
        knocks.enter_context(socket.socket(socket.AF_UNIX)).connect(str(manager.socket))
        for _ in range(3):  # more than are ready
            with contextlib.suppress(grpc.RpcError):
                lease = wire.call(channel, "Manager/Claim", **wire.claim_fields(wait_us=300_000)).lease
                wire.call(channel, "Manager/Release", id=lease.id)
        assert "Too many open files" in wire.call(channel, "Manager/Status").pools[0].last_error
        wire.call(channel, "Manager/Renew", id=held.id)
        assert held.sh("echo ok") == "ok\n" and "cannot accept a connection" in manager.log
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)

    assert warmcell("run", "--", "echo", "far", env=remote).out == "far\n"
    assert subprocess.check_output(["curl", "-sm9", "--noproxy", "*", f"127.0.0.1:{metrics}/healthz"]) == b"ok\n"
    manager.wait_until(ready=2, provisioning=0, destroying=0, leased=1)
    assert len(manager.sandbox_ids()) == 3


@pytest.mark.plain_only
def test_shim_without_descriptors_listens_again(serve):
    manager = serve(f"{PROCESS} min = 0; max = 0;")
    sandbox = manager.claim()
    pid = shim_of(sandbox.id)
    as_shim = as_user(int(status_of(pid)["Uid"].split()[0]))

    def limit_descriptors(soft):
        subprocess.run([*as_shim, "prlimit", f"--pid={pid}", f"--nofile={soft}:"], check=True)

    limit_descriptors(1)
    with socket.socket(socket.AF_UNIX) as unheard:
        unheard.settimeout(0.5)
        unheard.connect(sandbox.handle["endpoint"].removeprefix("unix:"))
        unheard.send(b"no TLS, which a shim that had accepted would answer by closing")
        with pytest.raises(TimeoutError):
            unheard.recv(1)
    limit_descriptors(1024)
    assert sandbox.sh("echo ok") == "ok\n"


@pytest.mark.plain_only
def test_claim_past_the_waiting_limit_is_refused_while_other_pools_serve(serve, warmcell):
    manager = serve(f"{PROCESS} min = 0; max = 0; capacity = 1;", f'name = "other"; {PROCESS}')
    manager.claim()
    fields = wire.claim_fields(wait_us=600_000_000)
    with wire.plain(manager.socket) as channel:
        claim = wire.stub(channel, "Manager/Claim")
        requests = (wire.message("ClaimRequest", **fields | {"request_id": os.urandom(16)}) for _ in range(10_000))
        waiting = [claim.future(request) for request in requests]
        manager.wait_until(waiting=10_000)
        assert "limited to 10000 waiting claims" in warmcell("claim", "--wait", "1h", status=1).err
        assert warmcell("run", "--pool", "other", "--", "echo", "ok").out == "ok\n"
        assert not any(call.done() for call in waiting)
    manager.wait_until(waiting=0)


def test_oversized_and_silent_clients_are_refused_while_others_are_served(serve, warmcell):
    port, metrics = free_port(), free_port()
    listen, remote = both_listeners(warmcell, port)
    manager = serve(TWO, listen=listen, settings=f'metrics = "127.0.0.1:{metrics}";')
    manager.wait_until(ready=2)
    descriptors = Path(f"/proc/{manager.process.pid}/fd")
    for env in ({}, remote):
        warmcell("status", env=env)
    before = len(list(descriptors.iterdir()))

    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", at))) for at in [port, metrics] * 10]
        for words in (b"", b"PRI * HTTP/2") * 10:
            silent.append(stack.enter_context(socket.socket(socket.AF_UNIX)))
            silent[-1].connect(str(manager.socket))
            silent[-1].sendall(words)
        with wire.plain(manager.socket) as channel:
            with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED(.|\n)*1048576"):
                wire.call(channel, "Manager/Claim", **wire.claim_fields(allow=["a" * 2_000_000]))
            assert wire.call(channel, "Manager/Status").pools[0].claims == 0
        for env in ({}, remote):
            assert warmcell("run", "--", "echo", "ok", env=env).out == "ok\n"

        give_up = time.monotonic() + 15  # libgrpc alone would wait for two minutes
        for connection in silent:
            connection.settimeout(max(give_up - time.monotonic(), 0.1))
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""
        wait_for(lambda: len(list(descriptors.iterdir())) <= before, "the descriptors to be closed")
