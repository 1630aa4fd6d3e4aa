"""Who may claim from a pool, how many leases each may hold, and what takes an operator."""

import shutil

import pytest

from support.harness import ORDINARY_UID, PROCESS, free_port, with_own_mounts

TEAM = 54400


def act_as(cli, uid=ORDINARY_UID, groups=()):
    joined = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    cli.prefix = [*with_own_mounts(), "setpriv", f"--reuid={uid}", f"--regid={uid}", joined]
    return cli


def test_by_default_the_warmcell_group_may_claim_and_is_no_operator(serve, warmcell, ordinary):
    groups = shutil.copy("/etc/group", warmcell.folder / "group")
    groups.write_text(f"warmcell:x:{TEAM}:\n{groups.read_text()}")
    warmcell.prefix = ["unshare", "-m", "sh", "-ec", f'mount --bind {groups} /etc/group; exec "$@"', "-"]
    manager = serve(PROCESS)
    ours = manager.claim()
    ordinary.env["WARMCELL_MANAGER"] = warmcell.env["WARMCELL_MANAGER"]
    assert "Permission denied" in ordinary("claim", status=1).err
    manager.socket.chmod(0o666)  # the mode is not the only wall
    for command in ("claim", "status"):
        assert f"uid:{ORDINARY_UID}" in ordinary(command, status=1).err

    member = act_as(ordinary, groups=[TEAM])
    assert member("run", "--", "echo", "ok").out == "ok\n" and member.json("list")["leases"] == []
    assert "lease token" in member("release", ours.id, status=1).err
    for command in (["reload"], ["drain"], ["drain", "--cancel"]):
        assert "takes an operator" in member(*command, status=1).err


def test_pool_admits_whom_it_names_up_to_the_limit_of_each(serve, warmcell, ordinary):
    def pools(limit):
        yield f'{PROCESS} access = ( {{ users = [ "{ORDINARY_UID}" ]; max_leases = {limit}; }} );'
        yield f'name = "team"; min = 0; {PROCESS} access = {{ groups = [ "{TEAM}" ]; }};'

    manager = serve(*pools(2))
    ordinary.env["WARMCELL_MANAGER"] = warmcell.env["WARMCELL_MANAGER"]
    assert 'pool "team" does not admit' in ordinary("claim", "--pool", "team", status=1).err
    assert "no pool of this manager admits" in act_as(ordinary, uid=ORDINARY_UID + 1)("status", status=1).err
    act_as(ordinary, groups=[TEAM])("claim", "--pool", "team")

    first = ordinary("claim").out.strip()
    ordinary("claim", "--key", "a/b")
    assert "to 2 leases" in ordinary("claim", status=1).err
    ordinary("claim", "--key", "a/b", "--replace")
    for _ in range(3):
        manager.claim()

    manager.kill()
    manager.start()
    assert "to 2 leases" in ordinary("claim", status=1).err
    ordinary("release", first)
    ordinary("claim")
    manager.reload(*pools(1))
    assert len(ordinary.json("list")["leases"]) == 3 and "to 1 lease" in ordinary("claim", status=1).err


def test_certificate_names_are_admitted_and_limited_apart_from_users(serve, warmcell):
    address = f"127.0.0.1:{free_port()}"
    warmcell("certs", "certs", "--client", "alice", "--client", "bob", "--client", "root", "--client", "boss")
    tls = 'tls = { dir = "certs/manager"; operators = [ "boss" ]; };'
    access = 'access = { users = [ "root" ]; certificates = [ "alice", "bob" ]; max_leases = 1; };'
    serve(PROCESS + access, listen=f'listen = [ "unix:state/m.sock", "{address}" ]; {tls}')

    def call(name, *args, **options):
        return warmcell(
            *args, env={"WARMCELL_MANAGER": address, "WARMCELL_TLS_DIR": f"certs/clients/{name}"}, **options
        )

    call("alice", "claim")
    assert "limits name:alice" in call("alice", "claim", status=1).err
    call("bob", "claim")
    assert "does not admit name:root" in call("root", "claim", status=1).err
    assert "takes an operator" in call("alice", "reload", status=1).err
    call("boss", "claim")
    call("boss", "reload")


@pytest.mark.parametrize(
    ("access", "words"),
    [
        ('{ users = [ "nobody-here" ]; }', 'no user "nobody-here"'),
        ('{ groups = [ "-1" ]; }', 'no group "-1"'),
        ("{ users = [ ]; }", "name nobody"),
        ("( )", "access is a group"),
        ('[ "root" ]', "access is a group"),
        ('{ user = [ "root" ]; }', 'did you mean "users"'),
        ("{ max_leases = 0; }", "max_leases"),
    ],
)
def test_bad_access_is_refused_with_its_line(warmcell, access, words):
    message = warmcell("check", "--config", warmcell.write_config(f"{PROCESS} access = {access};"), status=2).err
    assert words in message and "warmcell.conf:3:" in message


def test_caller_whom_a_reload_shuts_out_keeps_its_lease_and_loses_its_place(serve, warmcell, ordinary):
    pool = f"{PROCESS} min = 0; capacity = 1;"
    manager = serve(pool + f'access = {{ users = [ "{ORDINARY_UID}" ]; }};')
    ordinary.env["WARMCELL_MANAGER"] = warmcell.env["WARMCELL_MANAGER"]
    held = ordinary("claim").out.strip()
    with ordinary.start("claim") as waiting:
        manager.wait_until(waiting=1)
        manager.reload(pool)
        ordinary("renew", held, "--ttl", "1h")
        assert "does not admit" in ordinary("claim", status=1).err
        warmcell("release", held)
        assert b"does not admit" in waiting.communicate(timeout=60)[1]

    manager.reload(pool + f'access = {{ users = [ "{ORDINARY_UID}" ]; }};')
    held = ordinary("claim").out.strip()
    manager.terminate()
    manager.configure(pool)
    manager.start()
    ordinary("release", held)
    warmcell("reload")
    assert manager.socket.stat().st_mode & 0o007 == 0
