"""Leases outlast their manager, and nothing else does."""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

import grpc
import pytest

import warmcell as sdk
from support import wire
from support.harness import PROCESS, ROOT, cgroups_of, processes_naming, remains_of, wait_for


def change_store(manager, statement, *values):
    with contextlib.closing(sqlite3.connect(manager.state / "leases.db")) as store, store:
        store.execute(statement, values)


def seconds_left(manager, sandbox):
    with wire.plain(manager.socket) as channel:
        return wire.call(channel, "Manager/GetLease", id=sandbox.id).lease.expires_at_us / 1e6 - time.time()


@pytest.mark.every_runtime
@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_lease_and_its_command_go_on_and_all_else_is_destroyed(serve, warmcell, runtime, ending):
    manager = serve(runtime + "min = 1; max = 1;")
    sandbox = manager.claim("--key", "agent/7")
    warmcell("renew", sandbox.id, "--ttl", "3h")
    manager.wait_until(ready=1)
    before, unleased = manager.leases(), set(manager.sandbox_ids()) - {sandbox.id}

    with sandbox.start("cat", stdin=subprocess.PIPE, bufsize=0) as command:
        assert not getattr(manager, ending)()
        command.stdin.write(b"with no manager\n")
        assert command.stdout.readline() == b"with no manager\n"
        manager.start()
        assert command.communicate(b"with the next\n") == (b"with the next\n", b"") and command.returncode == 0

    [after] = manager.leases().values()
    assert after | {"expires_at": 0} == before[sandbox.id] | {"expires_at": 0}
    assert 3 * 3600 - 300 < seconds_left(manager, sandbox) < 3 * 3600  # the later expiry holds
    assert "already has a sandbox" in warmcell("claim", "--key", "agent/7", status=1).err
    wait_for(lambda: not any(remains_of(other, manager.state) for other in unleased), "the sweep")

    manager.wait_until(ready=1, leased=1, destroying=0)
    manager.kill_sandbox(sandbox.id)  # it is watched again
    manager.wait_until(leased=0, destroying=0)
    assert not remains_of(sandbox.id, manager.state)


@pytest.mark.local_only
def test_sandbox_is_in_none_of_the_managers_cgroups_and_holds_none_of_its_pipes(warmcell, runtime):
    tops = [Path("/sys/fs/cgroup", name) for name in ("", "systemd", "unified", "freezer", "pids")]
    service = [top / warmcell.folder.name for top in tops if (top / "cgroup.procs").exists()]
    join = "".join(f"mkdir {folder}; echo $$ >{folder}/cgroup.procs; " for folder in service)
    config = warmcell.write_config(runtime)
    warmcell.env["WARMCELL_MANAGER"] = f"unix:{warmcell.folder}/state/m.sock"
    warmcell.prefix = ["sh", "-ec", join + 'exec "$@"', "-"]
    manager = warmcell.start("serve", "--config", config)
    warmcell.prefix = []
    try:
        wait_for(lambda: warmcell("status", status=None).returncode == 0, "the manager")
        sandbox_id = warmcell("claim").out.strip()
        manager.terminate()
        manager.communicate(timeout=60)  # both pipes have closed
        assert [(folder / "cgroup.procs").read_text() for folder in service] == [""] * len(service)
        assert warmcell("exec", sandbox_id, "--", "echo", "alive").out == "alive\n"
    finally:
        manager.kill()
        manager.wait()
        for folder in service:
            folder.rmdir()


def test_lease_that_ran_out_meanwhile_gets_half_a_minute_and_others_keep_their_time(serve, warmcell):
    manager = serve(PROCESS)
    lapsed, due, dead = (manager.claim() for _ in range(3))
    manager.kill()
    manager.kill_sandbox(dead.id)
    wait_for(lambda: not processes_naming(dead.id), "the sandbox to die")
    for sandbox, offset in ((lapsed, -1000), (due, 300)):
        change_store(
            manager, "UPDATE leases SET expires_at = ? WHERE id = ?", int(time.time() + offset) * 10**6, sandbox.id
        )
    manager.start()
    assert 20 < seconds_left(manager, lapsed) <= 30
    assert 280 < seconds_left(manager, due) <= 300
    wait_for(lambda: set(manager.leases()) == {lapsed.id, due.id}, "one lease to end", timeout=15)
    assert "it died" in warmcell("renew", dead.id, "--ttl", "1h", status=1).err
    warmcell("renew", lapsed.id, "--ttl", "1h")
    assert seconds_left(manager, lapsed) > 3500


def test_store_holds_no_secret_and_still_knows_a_repeated_request(serve):
    manager = serve(PROCESS)
    fields = wire.claim_fields(attempt=1)
    with wire.plain(manager.socket) as channel:
        lost = wire.call(channel, "Manager/Claim", **fields)
    manager.kill()
    files = list(manager.state.glob("leases.db*"))
    stored = b"".join(path.read_bytes() for path in files)
    secrets = [lost.lease_token.encode(), fields["request_id"], fields["request_id"].hex().encode(), b"-----BEGIN"]
    assert lost.lease.id.encode() in stored and not any(secret in stored for secret in secrets)
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}

    manager.start()
    with wire.plain(manager.socket) as channel:
        assert wire.code_of(wire.call, channel, "Manager/Claim", **fields) == "ALREADY_EXISTS"
        second = wire.call(channel, "Manager/Claim", **(fields | {"attempt": 2}))
    assert list(manager.leases()) == [second.lease.id]


def test_leases_keep_the_config_that_made_them_when_the_file_has_changed(serve, warmcell, image):
    manager = serve(PROCESS, f'name = "old"; max = 2; {PROCESS} sandbox = {{ rootfs = "{image}"; }};')
    changed, removed = manager.claim(), manager.claim("--pool", "old")
    manager.wait_until(1, ready=2)
    manager.kill()
    image.rename(image.with_name("moved"))
    manager.configure("min = 0; max = 0;")
    manager.start()

    manager.wait_until(0, allocator="gvisor", leased=1, leased_outdated=1, destroying=0, last_error=None)
    manager.wait_until(1, name="old", removed=True, leased=1, destroying=0, last_error=None)
    assert {lease["isolation"] for lease in manager.leases().values()} == {"shared-kernel"}
    assert manager.sandbox_ids() == sorted([changed.id, removed.id])
    assert "no pool" in warmcell("claim", "--pool", "old", status=1).err
    for sandbox in (changed, removed):
        assert sandbox.sh("echo ok") == "ok\n"
        sandbox.release()
    wait_for(lambda: len(manager.stored("SELECT * FROM generations")) == 1, "the old configs to be forgotten")
    assert len(warmcell.json("status")["pools"]) == 1 and not manager.sandbox_ids()


def test_lease_whose_plugin_is_missing_goes_on_until_that_is_back(serve, warmcell):
    plugin = Path(shutil.copy(warmcell.build / "plugins/process.so", warmcell.folder / "mine.so"))
    manager = serve(f'name = "old"; min = 0; max = 0; allocator = {{ plugin = "{plugin}"; }};')
    sandbox = manager.claim()
    manager.kill()
    away = plugin.rename(plugin.with_suffix(".away"))
    manager.configure(PROCESS)
    manager.start()
    assert "mine.so" in manager.wait_until(1, leased=1)["last_error"]
    warmcell("renew", sandbox.id, "--ttl", "1h")
    assert "still runs" in warmcell("release", sandbox.id, status=1).err
    warmcell("drain", "--timeout", "300ms", status=1)
    assert manager.pool(1)["destroying"] == 1
    away.rename(plugin)
    warmcell("drain")
    assert not remains_of(sandbox.id, manager.state)


def test_clients_release_across_a_restart_and_finished_work_is_no_failure(serve, warmcell):
    manager = serve(PROCESS)
    address = f"unix:{manager.socket}"
    with warmcell.start("run", "--", "cat", stdin=subprocess.PIPE) as run:
        with sdk.Sandbox.create(manager=address):
            run.stdin.write(b"begun\n"), run.stdin.flush(), run.stdout.readline()
            manager.kill()
            run.stdin.close()
            restart = threading.Timer(0.3, manager.start)
            restart.start()
        restart.join()
        assert (run.wait(), run.stderr.read(), manager.leases()) == (0, b"", {})

    with pytest.warns(match="stays until its lease expires"), sdk.Sandbox.create(manager=address) as left:
        manager.kill()
    manager.start()
    assert list(manager.leases()) == [left.id]


def overwrite(offset, data):
    def damage(manager):
        with (manager.state / "leases.db").open("r+b") as file:
            file.seek(offset)
            file.write(data)

    return damage


def test_damaged_or_newer_store_is_reported_and_left_untouched_with_its_sandboxes(serve, warmcell):
    manager = serve(PROCESS)
    sandbox = manager.claim()
    manager.terminate()
    path = manager.state / "leases.db"
    whole = path.read_bytes()
    damages = [
        (lambda _: path.write_bytes(b""), "damaged"),
        (lambda _: path.write_bytes(whole[: len(whole) // 2]), "damaged"),
        (overwrite(0, b"garbage"), "damaged"),
        (overwrite(len(whole) - 4096, b"\xff" * 4096), "damaged"),
        (lambda _: change_store(manager, "DELETE FROM generations"), "has no config"),
        (lambda _: change_store(manager, "UPDATE leases SET id = '../../etc'"), "cannot be"),
        (lambda _: change_store(manager, "UPDATE leases SET allow = 'http://x'"), "damaged"),
        (lambda _: change_store(manager, "PRAGMA user_version = 2"), "format 2, from a newer warmcell"),
    ]
    for damage, words in damages:
        damage(manager)
        damaged = path.read_bytes()
        message = warmcell("serve", "--config", manager.config, status=1).err
        assert words in message and str(path) in message and path.read_bytes() == damaged
        path.write_bytes(whole)
    manager.start()
    assert list(manager.leases()) == [sandbox.id] and sandbox.sh("echo ok") == "ok\n"


def test_store_that_is_moved_away_costs_its_leases_and_orphans_nothing(serve):
    manager = serve(PROCESS)
    first = manager.claim()
    manager.reload(PROCESS + "sandbox = { pids = 99; };")
    second = manager.claim()
    manager.kill()
    (manager.state / "leases.db").unlink()
    manager.start()
    wait_for(lambda: not remains_of(first.id, manager.state) + remains_of(second.id, manager.state), "the sweep")
    assert not manager.leases()


def test_store_of_format_1_opens_whole(serve, ordinary):
    """The stored lease is given a sandbox that runs. Its config admits nobody; today's admits the token's holder."""
    manager = serve(f'{PROCESS} access = {{ users = [ "54321" ]; }};')
    sandbox = manager.claim()
    manager.terminate()
    shutil.copy(ROOT / "tests/compat/leases-1.db", manager.state / "leases.db")
    change_store(manager, "UPDATE leases SET id = ?", sandbox.id)
    manager.start()
    expected = json.loads((ROOT / "tests/compat/leases-1.json").read_text())
    token = expected.pop("lease_token")
    found = manager.wait_until(leased=1, leased_outdated=1, last_error=None) and manager.leases()[sandbox.id]
    assert found.pop("expires_at")[:19] == expected.pop("expires_at")[:19]
    assert found == expected | {"id": sandbox.id} and sandbox.sh("echo ok") == "ok\n"

    handle = ordinary.folder / "home/handles" / sandbox.handle_path.name
    for tried, status in ((sandbox.handle["lease_token"], 1), (token, 0)):
        handle.parent.mkdir(parents=True, exist_ok=True)
        handle.write_text(json.dumps(sandbox.handle | {"lease_token": tried}))
        subprocess.run(["chown", "-R", "54321", ordinary.folder], check=True)
        ordinary("renew", sandbox.id, "--ttl", "1h", status=status)


class Load(threading.Thread):
    """Claims, renews and releases, and keeps a list of what the manager has answered."""

    def __init__(self, manager, seed, granted):
        super().__init__()
        self.manager, self.random, self.stopping = manager, random.Random(seed), False
        self.certificate = wire.identity()[1]
        self.granted, self.held, self.finished = granted, {}, False

    def step(self, channel):
        if len(self.held) < self.random.randint(1, 4):
            fields = {"client_certificate": self.certificate, "request_id": os.urandom(16), "wait_us": 60_000_000}
            lease = wire.call(channel, "Manager/Claim", **fields).lease
            self.granted.append(lease.id)
            self.held[lease.id] = lease.expires_at_us
            return
        chosen = self.random.choice(list(self.held))
        if self.random.random() < 0.5:
            reply = wire.call(channel, "Manager/Renew", id=chosen, ttl_us=7_200_000_000)
            self.held[chosen] = reply.lease.expires_at_us
            return
        lease = wire.call(channel, "Manager/GetLease", id=chosen).lease
        assert not lease.end_reason and lease.expires_at_us > self.held.pop(chosen) - 500_000
        wire.call(channel, "Manager/Release", id=chosen)

    def run(self):
        while not self.stopping:
            try:
                with wire.plain(self.manager.socket) as channel:
                    while not self.stopping:
                        self.step(channel)
            except grpc.RpcError as error:
                assert error.code().name == "UNAVAILABLE", error
                time.sleep(0.01)
        self.finished = True


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.plain_only
def test_a_hundred_kills_under_load_lose_nothing_and_orphan_nothing(world, warmcell):
    pool = world.pool("nftables", options="check_firewall = false;")
    with world.manager(warmcell, pool, settings='audit = "audit.log";') as manager:
        ticking = sdk.Sandbox.create(manager=f"unix:{manager.socket}", ttl=3)
        ticker = ticking.start("i=0; while [ ! -e stop ]; do echo $((i++)); sleep 0.1; done")
        granted = []
        loads = [Load(manager, seed, granted) for seed in range(3)]
        moments, seen = random.Random(7), set()
        for load in loads:
            load.start()
        try:
            for turn in range(100):
                if turn % 3 == 0:  # so that there is work to cut short, however slow the machine is
                    count = len(granted)
                    wait_for(lambda count=count: len(granted) > count, "a claim")
                time.sleep(moments.uniform(0, 0.1))
                manager.kill()
                seen.update(manager.sandbox_ids())
                assert "error:" not in manager.log
                if moments.random() < 0.2:  # the next one dies while it starts
                    with warmcell.start("serve", "--config", manager.config) as brief:
                        time.sleep(moments.uniform(0, 0.06))
                        brief.kill()
                manager.start()
        finally:
            for load in loads:
                load.stopping = True
                load.join()

        events = list(map(json.loads, (warmcell.folder / "audit.log").read_text().splitlines()))
        assert [event for event in events if event["event"] == "end" and event["reason"] != "released"] == []
        assert all(load.finished for load in loads) and len(granted) == len(set(granted)) > 30
        ticking.files.write({"stop": ""})
        ticks = ticker.wait()
        assert ticks.exit_code == 0 and ticks.stdout.split() == list(map(str, range(len(ticks.stdout.split()))))
        ticking.release()
        leases = manager.leases()
        assert {sandbox_id for load in loads for sandbox_id in load.held} <= leases.keys()
        manager.wait_until(ready=2, provisioning=0, destroying=0, leased=len(leases))
        live = set(manager.sandbox_ids())
        assert len(live) == len(leases) + 2 == len([line for line in world.remains() if "link/ether" in line])

    running = "".join(Path(f"/proc/{pid}/cmdline").read_text() for pid in processes_naming(str(manager.state)))
    assert not running and not [other for other in seen | live if cgroups_of(other)]
    assert not world.remains() and not list(manager.state.glob("*/default*/*"))
