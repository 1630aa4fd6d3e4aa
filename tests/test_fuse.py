"""sFuse and mutual TLS, seen by a client that we did not write."""

import base64
import json
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from support import wire
from support.harness import wait_for
from support.processes import memory_of


@pytest.fixture
def unclaimed(serve, allocator):
    """The id and the two sockets of a ready sandbox, as only the manager's user can reach them."""
    awake = "pause_ready = false;" if allocator == "gvisor" else ""
    manager = serve(f'min = 1; max = 1; allocator = {{ plugin = "{allocator}"; {awake} }};')
    manager.wait_until(ready=1)
    [sandbox_id] = manager.sandbox_ids()
    folder = manager.state / "run/default" / sandbox_id
    assert folder.stat().st_mode & 0o077 == 0
    return manager, sandbox_id, folder / "bootstrap.sock", f"unix:{folder}.sock"


def initialize(channel, sandbox_id, certificate):
    return wire.call(channel, "Bootstrap/InitializeTLS", sandbox_id=sandbox_id, client_certificate=certificate)


def test_of_twenty_racing_calls_exactly_one_wins(unclaimed):
    manager, sandbox_id, bootstrap, endpoint = unclaimed
    clients = [wire.identity() for _ in range(20)]
    together = threading.Barrier(len(clients))

    def race(client):
        with wire.plain(bootstrap) as channel:
            wire.call(channel, "Bootstrap/Ping", sandbox_id=sandbox_id)
            together.wait()
            try:
                return initialize(channel, sandbox_id, client[1]).sandbox_certificate
            except grpc.RpcError:
                return None

    with ThreadPoolExecutor(len(clients)) as pool:
        answers = list(pool.map(race, clients))
    [certificate] = [answer for answer in answers if answer]
    for client, answer in zip(clients, answers, strict=True):
        with wire.pinned(endpoint, certificate, client) as channel:
            assert wire.code_of(wire.run, channel, b":") == ("OK" if answer else "UNAVAILABLE")

    # The manager finds the fuse blown, and hands out another sandbox.
    assert manager.claim().id != sandbox_id


def test_second_call_fails_and_the_listener_and_its_connections_close(unclaimed):
    _, sandbox_id, bootstrap, _ = unclaimed
    with wire.plain(bootstrap) as channel, socket.socket(socket.AF_UNIX) as idle:
        idle.connect(str(bootstrap))
        initialize(channel, sandbox_id, wire.identity()[1])
        assert wire.code_of(initialize, channel, sandbox_id, wire.identity()[1]) != "OK"
        idle.settimeout(30)
        while idle.recv(4096):
            pass
    with socket.socket(socket.AF_UNIX) as late:
        # runsc's file server may keep the host's end of the socket, but nothing accepts from it any more.
        assert late.connect_ex(str(bootstrap)) != 0 or not select.select([late], [], [], 1)[0]
    wait_for(lambda: not (bootstrap.parent / "sockets/bootstrap.sock").exists(), "the listener to close")


def test_wrong_id_or_bad_certificate_leaves_the_fuse_whole(unclaimed):
    _, sandbox_id, bootstrap, _ = unclaimed
    with wire.plain(bootstrap) as channel:
        assert wire.code_of(initialize, channel, "0" * 16, wire.identity()[1]) == "NOT_FOUND"
        for bad in ("", "text", wire.identity(curve=ec.SECP384R1)[1]):
            assert wire.code_of(initialize, channel, sandbox_id, bad) == "INVALID_ARGUMENT"
        assert wire.code_of(initialize, channel, sandbox_id, wire.identity()[1]) == "OK"


def test_no_client_is_admitted_before_the_fuse_has_blown(unclaimed):
    _, sandbox_id, bootstrap, endpoint = unclaimed
    client = wire.identity()
    assert not wire.speaks_http2(endpoint, client)
    with wire.plain(bootstrap) as channel:
        assert wire.code_of(wire.run, channel, b":") == "UNIMPLEMENTED"
        initialize(channel, sandbox_id, client[1])
    assert wire.speaks_http2(endpoint, client)


@pytest.mark.every_runtime
def test_only_the_pinned_certificate_is_admitted(manager, sandbox):
    own = wire.identity()
    with wire.plain(manager.socket) as control:
        claimed = wire.call(control, "Manager/Claim", **wire.claim_fields(client_certificate=own[1]))
    signed_by_own = wire.identity(issuer=own, name="child")
    strangers = [None, wire.identity_of(sandbox), wire.identity(), (signed_by_own[0], signed_by_own[1] + own[1])]
    for client in strangers:
        with wire.pinned(claimed.endpoint, claimed.sandbox_certificate, client) as channel:
            assert wire.code_of(wire.run, channel, b"touch ran") == "UNAVAILABLE"
    with grpc.insecure_channel(claimed.endpoint, wire.OPTIONS) as plaintext:
        assert wire.code_of(wire.run, plaintext, b"touch ran") == "UNAVAILABLE"
    with wire.pinned(claimed.endpoint, claimed.sandbox_certificate, own) as channel:
        assert wire.run(channel, b"ls; echo ok") == (b"ok\n", 0)
    manager.warmcell("release", claimed.lease.id)


def test_guest_with_the_wrong_certificate_gets_no_command(manager, sandbox):
    calls = []

    class Recorder(grpc.GenericRpcHandler):
        def service(self, details):
            calls.append(details.method)

    pinned = wire.identity(name=wire.SERVER_NAME)
    impostors = [wire.identity(name=wire.SERVER_NAME), wire.identity(issuer=pinned, name=wire.SERVER_NAME)]
    endpoint = f"unix:{manager.warmcell.folder}/impostor.sock"
    for key, certificate in [*impostors, pinned]:
        assert calls == []
        server = grpc.server(ThreadPoolExecutor(1), [Recorder()])
        server.add_secure_port(endpoint, grpc.ssl_server_credentials([(key.encode(), certificate.encode())]))
        server.start()
        changes = {"endpoint": endpoint, "sandbox_certificate": pinned[1], "manager": f"{endpoint}.none"}
        sandbox.handle_path.write_text(json.dumps(sandbox.handle | changes))
        sandbox.exec("--", "true", status=125)
        server.stop(0).wait()
    assert calls == ["/warmcell.v1.Guest/Exec"]
    sandbox.handle_path.write_text(json.dumps(sandbox.handle))


@pytest.mark.plain_only  # a sanitizer's address space is too large to read
def test_manager_keeps_neither_certificate(serve, runtime):
    manager = serve(runtime + "min = 0; max = 0;")
    handles = [manager.claim().handle for _ in range(3)]
    pieces = []
    for handle in handles:
        for name in ("client_certificate", "sandbox_certificate"):
            lines = handle[name].splitlines()[1:-1]
            pieces += [lines[-2][:32].encode(), base64.b64decode("".join(lines))[-24:]]  # of the signature

    def kept():
        manager.process.send_signal(signal.SIGSTOP)
        places = [*memory_of(manager.process.pid), manager.log.encode()]
        manager.process.send_signal(signal.SIGCONT)
        places += [path.read_bytes() for path in manager.state.rglob("*") if path.is_file()]
        assert all(any(handle["id"].encode() in place for place in places) for handle in handles)
        return [piece for piece in pieces if any(piece in place for place in places)]

    wait_for(lambda: not kept(), "the last reply to be wiped", timeout=5)


@pytest.mark.every_runtime
def test_commands_and_files_go_on_while_the_manager_is_stopped(manager, sandbox):
    manager.process.send_signal(signal.SIGSTOP)
    try:
        sandbox.cp("/etc/passwd", "f")
        assert sandbox.sh("ls") == "f\n"
    finally:
        manager.process.send_signal(signal.SIGCONT)
