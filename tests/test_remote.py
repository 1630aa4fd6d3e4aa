"""Clients on another host: mutual TLS to the manager, and a port to each sandbox."""

import json
import shutil
import signal
import stat

import pytest

from support.harness import Sandbox, Warmcell, wait_for
from support.world import GOOD, HOST_LAN, allowing, assert_reach, python

ADDRESS = f"{HOST_LAN}:7443"


def listening(on):
    return f'listen = [ "unix:state/m.sock", "{on}" ]; tls = {{ dir = "certs/manager"; operators = [ "boss" ]; }};'


@pytest.fixture
def laptop(world, warmcell):
    """The CLI of a client on another host, which cannot see the manager's folders."""
    warmcell("certs", "certs", "--client", "alice", "--client", "bob", "--client", "boss")

    def as_client(name, certs="certs"):
        cli = Warmcell(warmcell.build, warmcell.folder, warmcell.folder / "reports")
        hide = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none state; exec "$@"', "-"]
        cli.prefix = world.laptop.prefix(warmcell.folder) + hide
        cli.env |= {"WARMCELL_MANAGER": ADDRESS, "WARMCELL_HOME": str(warmcell.folder / name)}
        cli.env["WARMCELL_TLS_DIR"] = f"{certs}/clients/{name}"
        return cli

    return as_client


def claim(cli, *args):
    return Sandbox(cli, cli("claim", *args).out.strip())


def test_remote_client_runs_commands_also_while_the_manager_is_stopped(world, warmcell, laptop, policy, allocator):
    with world.manager(warmcell, world.pool(policy, allocator, size=1), listen=listening("0.0.0.0:7443")) as manager:
        alice = laptop("alice")
        sandbox = claim(alice, *allowing("a.test:7000"))
        assert sandbox.handle["endpoint"].startswith(f"{HOST_LAN}:2")
        assert_reach(sandbox, {"a.test:7000": "open"})

        manager.process.send_signal(signal.SIGSTOP)
        data = bytes(range(256)) * 16384
        assert sandbox.exec("--", "cat", input=data).stdout == data
        manager.process.send_signal(signal.SIGCONT)

        del alice.env["WARMCELL_TLS_DIR"], alice.env["WARMCELL_MANAGER"]  # the handle has both
        with sandbox.start("echo started; sleep 300") as command:
            assert command.stdout.readline() == b"started\n"
            alice("allow", sandbox.id)
            assert sandbox.sh("echo still") == "still\n" and command.poll() is None
            sandbox.release()
            assert command.wait(timeout=30) == 125 and b"it was released" in command.stderr.read()


@pytest.mark.plain_only
def test_port_for_other_hosts_is_the_shims_and_no_sandbox_reaches_it(world, warmcell, laptop, allocator):
    with world.manager(warmcell, world.pool("nftables", allocator, size=0), listen=listening(ADDRESS)):
        sandbox = claim(laptop("alice"), *allowing("0.0.0.0/0:1-65535"))
        endpoint = sandbox.handle["endpoint"]
        assert "warmcell-shim" in world.host.sh(f"ss -Htlnp src {endpoint}")
        assert_reach(sandbox, {endpoint: "refused", f"{GOOD}:7000": "open"})
        assert sandbox.sh("tail -qn +2 /proc/net/tcp /proc/net/tcp6 | grep -c ' 0A '", status=1) == "0\n"
        sandbox.release()
        wait_for(lambda: not world.host.sh(f"ss -Htln src {endpoint}"), "the port to close")


@pytest.mark.plain_only
def test_python_claims_from_another_host_and_connects_with_the_handle(world, warmcell, laptop):
    with world.manager(warmcell, world.pool("nftables", size=0), listen=listening(ADDRESS)) as manager:
        alice = laptop("alice")
        tls = alice.env.pop("WARMCELL_TLS_DIR")
        del alice.env["WARMCELL_MANAGER"]
        create = f"sb = Sandbox.create(manager={ADDRESS!r}, tls={tls!r}); sb.files.write(dict(note='kept'))"
        handle = python(alice, f"{create}; print(sb.handle()); sb.detach()")
        assert json.loads(handle)["endpoint"].startswith(f"{HOST_LAN}:2")
        assert manager.pool()["leased"] == 1
        connect = "sb = Sandbox.connect(input()); print(sb.run('cat note').stdout); sb.release()"
        assert python(alice, connect, input=handle) == "kept\n"
        assert manager.pool()["leased"] == 0


def test_callers_are_the_names_in_certificates_from_the_ca(world, warmcell, laptop):
    pools = [world.pool("nftables", size=1), 'name = "closed"; min = 0; allocator = { plugin = "process"; };']
    with world.manager(warmcell, *pools, listen=listening(ADDRESS)) as manager:
        warmcell("certs", "other", "--client", "alice")
        forged = warmcell.folder / "other/clients/alice"
        assert "cannot reach" in laptop("alice", "other")("claim", status=1).err, "it does not trust the manager"
        shutil.copy(warmcell.folder / "certs/ca/ca.crt", forged)
        assert "cannot reach" in laptop("alice", "other")("claim", status=1).err
        assert "WARMCELL_TLS_DIR" in laptop("alice")("claim", env={"WARMCELL_TLS_DIR": ""}, status=1).err
        no_certificate = f"curl -sSk --http2 -m 9 https://{ADDRESS}/ -o /dev/null -w '%{{http_code}}' 2>/dev/null || :"
        assert world.laptop.sh(no_certificate) == "000"
        assert manager.pool()["claims"] == 0

        alice, bob, boss = map(laptop, ("alice", "bob", "boss"))
        assert "cannot be reached from another host" in alice("claim", "--pool", "closed", status=1).err
        sandbox = claim(alice)
        assert [lease["owner"] for lease in boss.json("list")["leases"]] == ["name:alice"]
        assert bob.json("list")["leases"] == []
        assert "lease token" in bob("allow", sandbox.id, "a.test", status=1).err
        boss("allow", sandbox.id, "0.0.0.0/0:1-65535")

        neighbour = manager.claim(*allowing("0.0.0.0/0:1-65535"))
        assert_reach(neighbour, {sandbox.handle["endpoint"]: "refused", ADDRESS: "refused"})
        port = sandbox.handle["endpoint"].split(":")[1]
        assert world.internet.reach(f"203.0.113.1:{port}") == {f"203.0.113.1:{port}": "refused"}

        local = {"WARMCELL_MANAGER": ADDRESS, "WARMCELL_TLS_DIR": "certs/clients/bob"}
        assert warmcell("run", "--pool", "closed", "--", "echo", "hi", env=local).out == "hi\n"
        boss("release", sandbox.id)
        wait_for(lambda: port not in world.host.sh("nft list ruleset"), "the port to close")


def test_certs_keeps_what_is_there_and_its_keys_private(warmcell):
    def made(*args):
        return {entry["dir"]: entry["made"] for entry in warmcell.json("certs", "c", *args)["folders"]}

    assert made() == {"c/ca": True, "c/manager": True, "c/clients/client": True}
    files = {path: path.read_text() for path in (warmcell.folder / "c").rglob("*.*")}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert made("--client", "new") == {"c/ca": False, "c/manager": False, "c/clients/new": True}
    assert all(path.read_text() == text for path, text in files.items())
    assert made("--renew") == {"c/ca": False, "c/manager": True, "c/clients/client": True}
    assert "cannot be a client's name" in warmcell("certs", "c", "--client", "../x", status=2).err


@pytest.mark.parametrize(
    ("listen", "words"),
    [
        ('listen = "0.0.0.0:7443"; tls = { dir = "missing"; };', "missing/ca.crt"),
        ('listen = "0.0.0.0:7443"; tls = { dir = "c/clients/client"; };', "not the certificate of a manager"),
        ('listen = "example.com"; tls = { dir = "c/manager"; };', "neither unix:PATH nor ADDRESS:PORT"),
        ('tls = { dir = "c/manager"; };', "listen has none"),
        ('listen = "[::]:7443"; tls = {};', '"dir" is required'),
    ],
)
def test_bad_listener_is_named(warmcell, listen, words):
    warmcell("certs", "c")
    assert words in warmcell("check", "--config", warmcell.write_config("", listen=listen), status=2).err
