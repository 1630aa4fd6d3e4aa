"""Claims, keys and leases, and what is left when they end."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from support import wire
from support.harness import ORDINARY_UID, PROCESS, Sandbox, remains_of, wait_for


@pytest.mark.also_on("kata")
@pytest.mark.every_combination
def test_release_leaves_nothing(manager):
    sandbox = manager.claim()
    sandbox.sh("setsid sleep 300 &")
    assert stat.S_IMODE(sandbox.handle_path.stat().st_mode) == 0o600
    assert len(remains_of(sandbox.id, manager.state)) >= 4
    assert not list(manager.state.glob(f"run/*/{sandbox.id}/**/bootstrap.sock"))
    sandbox.release()
    assert remains_of(sandbox.id, manager.state) == []
    assert not sandbox.handle_path.exists()
    assert "no handle" in sandbox.exec("--", "true", status=125).err


def test_expiry_leaves_nothing_and_renewal_moves_it(manager):
    renewed = manager.claim("--ttl", "3s")
    manager.warmcell("renew", renewed.id, "--ttl", "1h")
    expiring = manager.claim("--ttl", "3s")
    with wire.channel_to(expiring) as channel:  # a client that does not renew
        assert wire.code_of(wire.run, channel, b"sleep 300") == "UNAVAILABLE"
    assert "lease expired" in expiring.exec("--", "true", status=125).err
    wait_for(lambda: not remains_of(expiring.id, manager.state), "the sandbox to go")
    assert "lease expired" in manager.warmcell("renew", expiring.id, "--ttl", "1h", status=1).err
    assert list(manager.leases()) == [renewed.id]
    renewed.release()


@pytest.mark.every_runtime
@pytest.mark.every_combination
def test_sandbox_that_dies_ends_its_lease_and_frees_its_key(manager):
    sandbox = manager.claim("--key", "agent/dies")
    with sandbox.start("echo started; sleep 300") as client:
        client.stdout.readline()
        manager.kill_sandbox(sandbox.id)
        assert b"it died" in client.stderr.read()
    assert client.returncode == 125
    wait_for(lambda: not remains_of(sandbox.id, manager.state), "the sandbox to go")
    manager.claim("--key", "agent/dies").release()


@pytest.mark.every_runtime
def test_key_has_one_live_sandbox(manager):
    first = manager.claim("--key", "agent-7/a/b")
    assert "ALREADY_EXISTS" in manager.warmcell("claim", "--key", "agent-7/a/b", status=1).err
    second = manager.claim("--key", "agent-7/a/b", "--replace")
    assert "replaced" in first.exec("--", "sleep", "300", status=125).err
    assert [(lease["id"], lease["key"]) for lease in manager.warmcell.json("list")["leases"]] == [
        (second.id, "agent-7/a/b")
    ]
    second.release()


@pytest.mark.plain_only
def test_fifty_claims_at_once_get_fifty_sandboxes(serve, runtime):
    def use_one(_):
        sandbox = manager.claim("--wait", "100s")
        assert sandbox.sh("echo *; : >mine") == "*\n"
        sandbox.release()  # fifty idle ones would fill a small machine
        return sandbox.id

    manager = serve(runtime)
    with ThreadPoolExecutor(50) as pool:
        assert len(set(pool.map(use_one, range(50)))) == 50


def test_claim_sent_again_after_a_lost_reply_has_one_sandbox(manager):
    fields = wire.claim_fields(key=wire.message("SandboxKey", agent="a", id="lost"))
    with wire.plain(manager.socket) as control:
        orphan = wire.call(control, "Manager/Claim", **fields, attempt=2).lease.id
        for stale in (1, 2):
            assert wire.code_of(wire.call, control, "Manager/Claim", **fields, attempt=stale) == "ALREADY_EXISTS"
        assert list(manager.leases()) == [orphan]
        second = wire.call(control, "Manager/Claim", **fields, attempt=3).lease.id
    assert list(manager.leases()) == [second] != [orphan]
    wait_for(lambda: not remains_of(orphan, manager.state), "the orphan to go")
    manager.warmcell("release", second)


def test_bad_claims_are_refused_with_the_reason(serve):
    manager = serve(PROCESS)
    rows = [
        ({"pool": "defualt"}, "NOT_FOUND"),
        ({"client_certificate": "none"}, "INVALID_ARGUMENT"),
        ({"client_certificate": wire.identity(curve=ec.SECP384R1)[1]}, "INVALID_ARGUMENT"),
        ({"request_id": b"short"}, "INVALID_ARGUMENT"),
        ({"key": wire.message("SandboxKey", agent="a\nb", id="c")}, "INVALID_ARGUMENT"),
        ({"ttl_us": -1}, "INVALID_ARGUMENT"),
        ({"wait_us": 2**63 - 1}, "INVALID_ARGUMENT"),
        ({"allow": ["example.com"]}, "FAILED_PRECONDITION"),
    ]
    with wire.plain(manager.socket) as control:
        for fields, code in rows:
            assert wire.code_of(wire.call, control, "Manager/Claim", **wire.claim_fields(**fields)) == code, fields
    assert list(manager.leases()) == []
    assert 'did you mean "default"' in manager.warmcell("claim", "--pool", "defualt", status=1).err


def test_claims_wait_in_order_at_capacity_and_leave_nothing_when_they_give_up(serve):
    manager = serve(PROCESS + "capacity = 1;")
    cli = manager.warmcell
    holder = manager.claim()
    assert "capacity" in cli("claim", "--wait", "50ms", "--key", "a/1", status=1).err

    waiting = []
    for count, key in enumerate(("a/1", "a/2", "a/3"), 1):
        waiting.append(cli.start("claim", "--key", key))
        manager.wait_until(waiting=count)
    waiting[0].kill()
    waiting[0].communicate()
    manager.wait_until(waiting=2)

    for client in waiting[1:]:
        holder.release()
        holder = Sandbox(cli, client.communicate()[0].decode().strip())
    assert manager.wait_until(waiting=0, leased=1)["created"] == 3


def test_other_users_cannot_touch_a_lease_or_its_key(serve, warmcell, ordinary):
    manager = serve(PROCESS)
    ours = manager.claim("--key", "agent/shared")
    ordinary.env["WARMCELL_MANAGER"] = warmcell.env["WARMCELL_MANAGER"]
    assert "Permission denied" in ordinary("claim", status=1).err

    manager.reload(f'{PROCESS} access = {{ users = [ "{ORDINARY_UID}" ]; }};')
    theirs = Sandbox(ordinary, ordinary("claim", "--key", "agent/shared", "--replace").out.strip())
    assert theirs.sh("echo theirs") == "theirs\n"
    assert [lease["owner"] for lease in ordinary.json("list")["leases"]] == [f"uid:{ORDINARY_UID}"]
    assert "lease token" in ordinary("release", ours.id, status=1).err
    assert "lease token" in ordinary("renew", ours.id, "--ttl", "1s", status=1).err
    assert list(manager.leases()) == [ours.id, theirs.id]

    ordinary("renew", theirs.id, "--ttl", "1h")
    warmcell("release", theirs.id)  # an operator needs no token
    assert list(manager.leases()) == [ours.id]
