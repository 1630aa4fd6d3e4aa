"""Reloads and drains: what changes, what does not, and that no client notices."""

import datetime
import shutil
import signal
import threading

import pytest

import warmcell as sdk
from support.harness import PROCESS, remains_of, wait_for
from support.world import GOOD, OTHER, address_of, allowing, assert_reach, conversation

GVISOR = 'allocator = { plugin = "gvisor"; };'


def fixed(size):
    return f'{PROCESS} min = 0; estimator = {{ plugin = "fixed"; size = {size}; }};'


def test_pools_are_added_resized_and_removed(serve, warmcell):
    manager = serve(f'name = "a"; {PROCESS} min = 1; max = 1;', f'name = "b"; {PROCESS} min = 0; capacity = 1;')
    last = manager.claim("--pool", "b")
    waiting = warmcell.start("claim", "--pool", "b")
    manager.wait_until(1, waiting=1)
    manager.wait_until(0, ready=1)

    said = manager.reload(f'name = "c"; {fixed(1)}', f'name = "a"; {PROCESS} min = 3; max = 3;').out
    assert '"b" was removed' in said and '"c" was added' in said and "3 to 3 warm" in said
    assert b"removed the pool" in waiting.communicate()[1] and waiting.returncode == 1
    manager.wait_until(0, name="c", ready=1)
    manager.wait_until(1, name="a", ready=3, created=3, destroyed=0)
    manager.wait_until(2, name="b", removed=True, leased=1)
    assert last.sh("echo ok") == "ok\n"
    last.release()
    assert "released" in warmcell("renew", last.id, "--ttl", "1h", status=1).err  # after its pool has gone

    manager.configure(f'name = "a"; max = 1; min = 1; /* in another order */ {PROCESS}')
    manager.process.send_signal(signal.SIGHUP)
    manager.wait_until(0, name="a", ready=1, created=3, destroyed=2)
    assert warmcell.json("reload") == {"changes": []} and len(warmcell.json("status")["pools"]) == 1


def test_swapped_allocator_replaces_the_unclaimed_and_leaves_the_leased(serve, warmcell):
    manager = serve(PROCESS + "max = 2;")
    old = manager.claim()
    manager.wait_until(ready=2)
    unclaimed = set(manager.sandbox_ids()) - {old.id}
    manager.reload(GVISOR)
    assert warmcell.json("claim")["isolation"] == "user-kernel"
    manager.wait_until(allocator="gvisor", leased=2, leased_outdated=1, destroying=0)
    assert not unclaimed & set(manager.sandbox_ids())

    manager.kill()
    manager.start()
    manager.wait_until(leased=2, leased_outdated=1)
    assert manager.leases()[old.id]["isolation"] == "shared-kernel" and old.sh("echo ok") == "ok\n"
    old.release()
    assert not remains_of(old.id, manager.state)
    wait_for(lambda: "earlier config is gone" in manager.log, "the old plugins to close")


def test_swapped_estimator_keeps_the_sandboxes_and_a_hung_one_can_be_swapped(serve, warmcell):
    manager = serve(fixed(2))
    manager.wait_until(ready=2)
    manager.reload(f'{PROCESS} estimator = {{ plugin = "puppet"; target = 3; after_a_claim = "hang"; }};')
    manager.wait_until(estimator="puppet", ready=3, created=3)
    manager.claim().release()
    manager.reload(fixed(4))
    manager.wait_until(estimator="fixed", ready=4, destroyed=1)
    assert manager.stop() == 1 and not manager.sandbox_ids()  # the thread that hangs is still there


def test_rebuilt_plugin_is_loaded_anew(serve, warmcell):
    plugin = shutil.copy(warmcell.build / "plugins/fixed.so", warmcell.folder / "mine.so")
    manager = serve(f'{PROCESS} estimator = {{ plugin = "{plugin}"; }};')
    shutil.copy(warmcell.test_plugin("puppet"), plugin)  # in place
    assert "new estimator, puppet" in warmcell("reload").out
    wait_for(lambda: "kp" in manager.pool()["estimator_numbers"], "the new code to decide")


def test_bad_file_changes_nothing_and_says_why(serve, warmcell):
    manager = serve(fixed(1))
    manager.wait_until(ready=1)
    before = warmcell.json("status"), manager.sandbox_ids(), manager.stored("SELECT * FROM generations")
    good = f'name = "default"; {GVISOR} min = 3;', 'name = "new";'
    for pool, words in [
        ("mni = 1;", 'conf:3: pool "bad": there is no setting "mni"; did you mean "min"?'),
        ("min = ;", "syntax error"),
        ('allocator = { plugin = "gvisor"; runsc = "/nowhere"; };', "was not found"),
        ('estimator = { plugin = "external"; };', "is required"),
        ('access = { users = [ "nobody-at-all" ]; };', 'no user "nobody-at-all"'),
    ]:
        assert words in manager.reload(*good, f'name = "bad"; {pool}', status=2).err
    for group, words in [
        ({"settings": 'record = "warmcell.conf";'}, "not a recording"),
        ({"settings": "", "listen": 'listen = "unix:other.sock";'}, "listen has changed"),
    ]:
        manager.configure(*good, **group)
        assert words in warmcell("reload", status=2).err
    manager.config.unlink()
    manager.process.send_signal(signal.SIGHUP)
    wait_for(lambda: manager.log.count("nothing has changed") == 8, "the refusal in the log")
    assert (warmcell.json("status"), manager.sandbox_ids(), manager.stored("SELECT * FROM generations")) == before
    assert [path.name for path in (manager.state / "run").iterdir()] == ["default"]


def test_no_claim_fails_while_everything_is_swapped_again_and_again(serve):
    manager = serve(fixed(2))
    done, failures, stop = [], [], threading.Event()

    def cycle():
        while not stop.is_set():
            try:
                with sdk.Sandbox.create(manager=f"unix:{manager.socket}") as sandbox:
                    done.append(sandbox.run(["echo", "ok"]).stdout)
            except sdk.Error as error:
                failures.append(error)

    clients = [threading.Thread(target=cycle) for _ in range(4)]
    for client in clients:
        client.start()
    try:
        for i in range(12):
            policy = 'policy = { plugin = "witness"; };' * (i % 2)
            manager.reload(f"{fixed(i % 3)} {policy} sandbox = {{ pids = {100 + i // 3}; }};")
            count = len(done)
            wait_for(lambda count=count: len(done) > count or failures, "a claim")
    finally:
        stop.set()
        for client in clients:
            client.join()
    assert not failures and set(done) == {"ok\n"} and manager.pool()["last_error"] is None
    wait_for(lambda: len(manager.stored("SELECT * FROM generations")) == 1, "the old configs to be forgotten")


@pytest.mark.parametrize(("first", "second"), [("nftables", "ebpf"), ("ebpf", "nftables")])
def test_swapped_policy_shares_the_subnet_and_each_lease_keeps_its_rules(world, warmcell, first, second):
    subnet = 'subnet = "198.19.0.0/29";'
    with world.manager(warmcell, world.pool(first, options=subnet, size=1)) as manager:
        old = manager.claim(*allowing("a.test:7000"))
        with conversation(old, "a.test", 7000) as say:
            wider = world.pool(second, options='subnet = "198.19.0.0/24";')
            assert "still have" in manager.reload(wider, status=2).err
            manager.reload(world.pool(second, options=subnet, size=1, egress='permit = [ "b.test:7000" ];'))
            new = [manager.claim(*allowing("b.test:7000")) for _ in range(2)]
            assert len({address_of(sandbox) for sandbox in (old, *new)}) == 3 and say("still") == "still"

            manager.kill()
            manager.start()
            manager.wait_until(policy=second, leased=3, leased_outdated=1, ready=1)
            assert say("again") == "again"
        assert_reach(old, {"a.test:7000": "open", f"{OTHER}:7000": "refused", f"{address_of(new[0])}:80": "refused"})
        assert_reach(new[0], {"b.test:7000": "open", f"{GOOD}:7000": "refused", f"{address_of(old)}:80": "refused"})
        assert "more than egress.permit" in warmcell("allow", old.id, "api.a.test:7000", status=1).err
        warmcell("allow", old.id, "b.test:7000")
        old.release()
        wait_for(lambda: len([line for line in world.remains() if "table" in line.split()[0]]) == 1, "one table")
        assert_reach(new[1], {"b.test:7000": "open", f"{GOOD}:7000": "refused"})
    assert not world.remains()


def test_waiting_claim_is_held_to_the_permit_of_the_new_config(serve, warmcell):
    pool = f'{PROCESS} min = 0; policy = {{ plugin = "witness"; }};'
    manager = serve(pool + 'capacity = 1; egress = { permit = [ "a.test" ]; };')
    manager.claim()
    waiting = warmcell.start("claim", "--allow", "a.test")
    manager.wait_until(waiting=1)
    manager.reload(pool)
    assert b"more than egress.permit" in waiting.communicate()[1] and manager.log.count("witness: apply") == 1


def test_change_of_rules_that_a_kill_cut_short_is_finished(serve, warmcell):
    policy = 'policy = { plugin = "witness"; fail_first = "apply"; spare = 1; how = "hung"; };'
    manager = serve(f'{PROCESS} {policy} egress = {{ permit = [ "*.test" ]; }};')
    sandbox = manager.claim("--allow", "a.test")
    with warmcell.start("allow", sandbox.id, "b.test"):
        wait_for(lambda: f"apply {sandbox.id} hung" in manager.log, "the call")
        manager.kill()
    manager.start()
    wait_for(lambda: manager.stored("SELECT allow, allow_applied FROM leases") == [("b.test", 1)], "the change")
    assert f"apply {sandbox.id} ok" in manager.log


def test_estimator_is_warmed_from_the_recording_after_a_start_and_a_swap(serve, warmcell):
    """A burst has come every 20 minutes for a day, and the next is about to."""
    now, step = datetime.datetime.now(datetime.UTC), datetime.timedelta(seconds=1)
    times = [now + (8 - 1200 * cycle + i / 4) * step for cycle in range(72, 0, -1) for i in range(40)]
    rows = [f"{time:%Y-%m-%dT%H:%M:%S.%f}Z,{pool},0,1,30,released,1\n" for time in times for pool in ("default", "x")]
    (warmcell.folder / "r.csv").write_text(
        "time,pool,wait,duration,lead_time,outcome,warmcell_format\n" + "".join(rows)
    )
    pool = PROCESS + 'min = 0; max = 3; estimator = { plugin = "mpc"; };'
    manager = serve(pool, settings='record = "r.csv";')

    def knows_the_period():
        return manager.pool()["estimator_numbers"].get("period_seconds") == pytest.approx(1200, rel=0.02)

    wait_for(knows_the_period, "the period")
    manager.wait_until(target=3, claims=0)
    manager.claim()
    manager.reload(fixed(0))
    manager.wait_until(estimator="fixed", target=0)
    manager.reload(pool)
    wait_for(knows_the_period, "the period, after a swap")
    assert "warmed with 2880 " in manager.log and "warmed with 2881 " in manager.log  # with the lease in force


def test_drain_refuses_new_claims_serves_those_that_wait_and_ends_with_the_last_lease(serve, warmcell):
    manager = serve(f"{PROCESS} min = 1; capacity = 1;", f'name = "idle"; {fixed(2)}')
    first = manager.claim()
    waiting = warmcell.start("claim")
    manager.wait_until(waiting=1)
    assert "still in force after 200ms" in warmcell("drain", "--timeout", "200ms", status=1).err
    drain = warmcell.start("drain")
    assert "draining" in warmcell("claim", status=1).err and warmcell.json("status")["draining"]
    manager.wait_until(1, ready=0)
    warmcell("reload")
    warmcell("renew", first.id, "--ttl", "1h")

    first.release()
    second = waiting.communicate()[0].decode().strip()
    assert drain.poll() is None
    warmcell("release", second)
    assert drain.communicate(timeout=60) == (b"", b"") and drain.returncode == 0 and not manager.sandbox_ids()
    warmcell("drain", "--cancel")
    manager.wait_until(1, ready=2)
    manager.claim()


def test_lease_may_keep_its_rules_and_get_no_more_once_the_policy_is_gone(serve, warmcell):
    manager = serve(f'{PROCESS} policy = {{ plugin = "witness"; }}; egress = {{ permit = [ "*.test" ]; }};')
    sandbox = manager.claim("--allow", "a.test", "--allow", "b.test")
    manager.reload(PROCESS)
    assert "more than egress.permit" in warmcell("allow", sandbox.id, "c.test", status=1).err
    warmcell("allow", sandbox.id, "a.test:443")
    assert "more than egress.permit" in warmcell("allow", sandbox.id, "b.test", status=1).err
