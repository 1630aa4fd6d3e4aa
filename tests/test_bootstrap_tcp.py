"""Bootstrap over TCP, and canaries: the real guest, started by a test's allocator in a network namespace of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from support import wire
from support.harness import processes_naming, wait_for
from support.world import Namespace

LISTENER = """
import socket, sys
server = socket.create_server(("127.0.0.2", 80))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def host(warmcell):
    with contextlib.ExitStack() as stack:
        namespace = Namespace(stack)
        warmcell.prefix = namespace.prefix(warmcell.folder)
        yield namespace


@pytest.fixture
def pool(warmcell, host):
    """The config of a pool. `before` runs when the secret has been written, and the guest comes next."""

    def make(before=":", options="", size=1):
        shown = warmcell.folder / "shown"
        (warmcell.folder / "staging").mkdir()
        shown.mkdir()
        script = warmcell.folder / "start"
        script.write_text(f"""#!/bin/sh
            id=$1 port=$2 secret={shown}/$1 guest=$4; printf %s "$3" >$secret; shift 4; {before}
            exec unshare --mount-proc --pid --kill-child $guest --id $id --bootstrap-port $port --port 1$port \
                --secret $secret --build-root {warmcell.folder}/staging --disk 8M --bind /proc /proc --bind /dev /dev \
                --bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
                --bind {shown} /shown "$@" 2>>{warmcell.folder}/guest.log
        """)
        script.chmod(0o755)
        return f'min = {size}; max = {size}; allocator = {{ plugin = "over-tcp"; script = "{script}"; {options} }};'

    yield make
    with contextlib.suppress(FileNotFoundError):
        print((warmcell.folder / "guest.log").read_text())  # shown when the test has failed


def connections(host, port=2000):
    return host.sh(f"ss -Htn state established dport = :{port}").split()[2::4]


def test_claim_uses_the_open_connection_to_a_guest_that_listened_late(serve, pool, host):
    manager = serve(pool("sleep 0.3"))
    assert not manager.wait_until(ready=1)["last_error"]
    host.sh("nft 'add table ip t; add chain ip t c { type filter hook output priority 0; }'")
    host.sh("nft 'add rule ip t c tcp dport 2000 tcp flags syn reject'")
    sandbox = manager.claim()
    assert sandbox.handle["endpoint"] == "127.0.0.1:12000"
    assert sandbox.sh(f"cat /shown/{sandbox.id} 2>&1 || :") == f"cat: /shown/{sandbox.id}: Permission denied\n"
    wait_for(lambda: not host.sh("ss -Htln sport = :2000"), "the bootstrap listener to close")


def test_only_the_manager_is_admitted_even_by_a_reader_of_the_secret(warmcell, serve, pool, host):
    manager = serve(pool())
    manager.wait_until(ready=1)
    [path] = (warmcell.folder / "shown").iterdir()
    managers, certificate, key = re.findall(r"-----BEGIN.*?-----END.*?\n", path.read_text(), re.S)
    assert "PRIVATE" in key and "PRIVATE" not in managers
    for client in ((key, certificate), wire.identity()):
        (warmcell.folder / "client.pem").write_text("".join(client))
        argv = ["openssl", "s_client", "-connect", "127.0.0.1:2000", "-alpn", "h2", "-cert", "client.pem", "-ign_eof"]
        answer = subprocess.run([*warmcell.prefix, *argv], input=b"", stdout=subprocess.PIPE, timeout=30).stdout
        assert certificate.encode() in answer and b"\0\0\0\0" not in answer  # no SETTINGS frame
    assert manager.claim().id == path.name


@pytest.mark.parametrize(
    "before, complaint",
    [
        ("chown 1000 $secret", "commands could read the secret"),
        ("chmod 644 $secret; mount --bind -o ro $secret $secret", "commands could read the secret"),
        ("truncate -s 1200 $secret", "does not hold a bootstrap secret"),
    ],
)
@pytest.mark.plain_only
def test_guest_refuses_a_secret_that_is_open_or_damaged(warmcell, serve, pool, before, complaint):
    manager = serve(pool(before))
    wait_for(lambda: "the script ended" in manager.log, "the start to fail")
    assert complaint in (warmcell.folder / "guest.log").read_text()


@pytest.mark.plain_only  # after failed handshakes, about 10 KB of OpenSSL's is now and then unfreed at the exit
def test_guest_with_another_identity_is_never_ready(warmcell, serve, pool):
    manager = serve(
        pool(f"[ ! -e {warmcell.folder}/first ] || cp {warmcell.folder}/first $secret", 'start_timeout = "1s";')
    )
    manager.wait_until(ready=1)
    shutil.copy(max((warmcell.folder / "shown").iterdir(), key=os.path.getmtime), warmcell.folder / "first")
    manager.claim()
    wait_for(lambda: "certificate verify failed" in manager.log, "the next start to fail")
    assert manager.pool()["ready"] == 0


def test_dropped_connection_is_made_again_or_the_sandbox_is_replaced(serve, pool, host):
    manager = serve(pool())
    manager.wait_until(ready=1)
    before = connections(host)
    host.sh("ss -K dport = :2000")
    wait_for(lambda: connections(host) not in ([], before), "another connection")
    assert manager.claim().handle["endpoint"] == "127.0.0.1:12000"

    manager.wait_until(ready=1)
    host.sh("nft 'add table ip t; add chain ip t c { type filter hook output priority 0; }'")
    host.sh("nft 'add rule ip t c tcp dport 2001 reject with tcp reset'; ss -K dport = :2001")
    wait_for(lambda: "a ready sandbox was lost: its guest did not answer" in manager.log, "the manager to give up")
    manager.wait_until(ready=1)
    assert manager.claim().handle["endpoint"] == "127.0.0.1:12002"


def canaries(*addresses):
    listed = ", ".join(f'"{address}"' for address in addresses)
    return f'policy = {{ plugin = "witness"; canaries = [ {listed} ]; canary_port = 80; }};'


def test_pool_is_shut_while_a_canary_connects_and_no_claim_gets_one(serve, pool, host):
    listener = host.start(sys.executable, "-c", LISTENER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    listener.stdout.readline()
    manager = serve(pool() + canaries("127.0.0.2", "::1"))
    wait_for(lambda: "the pool is shut: witness: a canary was not held" in manager.log, "the verdict")
    assert "canary 0: connected" in manager.log and "canary 1: connection refused" in manager.log
    assert manager.pool()["created"] == 0

    host.sh("nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }'")
    host.sh("nft 'add rule ip t c tcp dport 80 drop'")
    sandbox = manager.claim()
    trials, _, _ = manager.log.partition("canary 1: connection timed out")
    ids = re.findall(r"attach (\w+)", trials)
    assert len(ids) >= 4 and sandbox.id not in ids
    assert sorted(re.findall(r"detach (\w+)", trials)) == sorted(ids)


def test_no_canary_tries_while_another_is_still_starting(warmcell, serve, pool, host):
    listener = host.start(sys.executable, "-c", LISTENER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    listener.stdout.readline()
    mark = warmcell.folder / "mark"
    one_is_slow = f"mkdir {mark} 2>/dev/null || {{ sleep 1; ss -Htln sport = :80 >>{mark}/listener; }}"
    manager = serve(pool(one_is_slow) + canaries("127.0.0.2", "127.0.0.2"))
    wait_for(lambda: manager.log.count("canary 0: connected") >= 2, "both to connect")
    _, waiting_connections, *_ = (mark / "listener").read_text().split()
    assert waiting_connections == "0"


def test_canary_that_cannot_be_tried_is_an_error(serve, pool):
    manager = serve(pool("exit 1") + canaries("127.0.0.2", "a.test"))
    wait_for(lambda: "the pool is shut" in manager.log, "the verdict")
    assert "canary -5: the canary sandbox failed: the script ended" in manager.log
    assert "canary -22: a canary needs a numeric address" in manager.log


def test_canary_is_destroyed_when_the_manager_stops(serve, pool):
    manager = serve(pool('exec tail -f "$secret"') + canaries("127.0.0.2"))
    [canary] = wait_for(lambda: re.findall(r"attach (\w+)", manager.log), "the canary")
    wait_for(lambda: processes_naming(canary), "its process")
    assert manager.stop() == 0
    assert f"detach {canary}" in manager.log and "canary -125" in manager.log
    assert not processes_naming(canary)


def test_guest_that_is_a_containers_first_process_ends_at_sigterm(serve, pool):
    manager = serve(pool(before='set -- "$@" --container'))
    manager.wait_until(ready=1)
    [unshare] = processes_naming(f"{manager.state.parent}/shown")
    first = int(subprocess.check_output(["pgrep", "-P", str(unshare)]))
    os.kill(first, signal.SIGTERM)
    manager.wait_until(destroyed=1)
