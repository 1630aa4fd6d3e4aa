"""Pools, and how the manager copes with its plugins, its neighbours and its own death."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.harness import PROCESS, wait_for


def test_pools_run_side_by_side_and_status_counts(serve):
    manager = serve(
        'name = "strong"; min = 1; max = 1;',
        f'name = "light"; {PROCESS} estimator = {{ plugin = "fixed"; size = 3; }};',
    )
    manager.wait_until(0, ready=1)
    manager.wait_until(1, ready=3)
    assert "strong, light" in manager.warmcell("claim", status=1).err
    assert manager.warmcell.json("claim", "--pool", "strong")["isolation"] == "user-kernel"
    manager.claim("--pool", "light").release()
    expected = {"name": "light", "allocator": "process", "estimator": "fixed", "policy": None, "last_error": None}
    expected |= {"isolation": "shared-kernel", "target": 3, "provisioning": 0, "ready": 3, "leased": 0, "waiting": 0}
    manager.wait_until(1, **expected, claims=1, hits=1, created=4, destroyed=1)
    manager.wait_until(0, leased=1, ready=1)


@pytest.mark.also_on("kata")
def test_ready_sandbox_that_dies_is_replaced_and_never_handed_out(serve, runtime):
    manager = serve(runtime + "min = 1; max = 1;")
    manager.wait_until(ready=1)
    [victim] = manager.sandbox_ids()
    manager.kill_sandbox(victim)
    assert "lost" in manager.wait_until(ready=1, destroyed=1)["last_error"]
    assert manager.claim().id != victim


def test_slow_starts_are_not_repeated(serve, warmcell):
    slow = warmcell.folder / "slow"
    slow.write_text(f'#!/bin/sh\n[ "$1" = --version ] || sleep 1.5\nexec {shutil.which("bwrap")} "$@"\n')
    slow.chmod(0o755)
    manager = serve(
        f'allocator = {{ plugin = "process"; bwrap = "{slow}"; }}; estimator = {{ plugin = "puppet"; target = 4; }};'
    )
    assert manager.wait_until(ready=4)["created"] == 4


@pytest.mark.plain_only
def test_idle_manager_does_not_poll(serve):
    manager = serve("min = 3;")
    manager.wait_until(ready=3)

    def wakeups():
        threads = (path.read_text() for path in Path(f"/proc/{manager.process.pid}/task").glob("*/status"))
        text = "".join(status for status in threads if status.startswith("Name:\twarmcell"))  # not libgrpc's timers
        return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s+(\d+)", text, re.M)))

    def slept_through():
        before = wakeups()
        with pytest.raises(subprocess.TimeoutExpired):
            manager.process.wait(timeout=3)
        return wakeups() == before

    wait_for(slept_through, "three seconds with no wake-up", timeout=20)


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("refuse", "create failed: No space left"),
        ("hang", "longer than 200ms"),
        ("twice", "the first answer forged line"),
        ("no-result", "no data endpoint"),
    ],
)
def test_failing_starts_show_in_status_and_in_the_claim(serve, mode, message):
    manager = serve(f'allocator = {{ plugin = "faulty"; create = "{mode}"; }};')
    assert message in manager.warmcell("claim", "--wait", "700ms", status=1).err
    pool = manager.pool()
    assert message in pool["last_error"]
    assert pool["created"] < 15 and pool["ready"] == 0
    assert not re.search("^forged", manager.log, re.M)


@pytest.mark.parametrize("mode", ["fail", "nan", "billion"])
def test_broken_estimator_leaves_the_pool_in_bounds(serve, mode):
    manager = serve(f'{PROCESS} max = 4; estimator = {{ plugin = "puppet"; target = 3; after_a_claim = "{mode}"; }};')
    manager.wait_until(ready=3)
    manager.claim()
    wait_for(lambda: manager.pool()["estimator_errors"], "the error to be counted")
    manager.wait_until(ready=4 if mode == "billion" else 3, provisioning=0)


def test_hung_estimator_delays_no_claim_and_not_the_stop(serve):
    manager = serve(f'{PROCESS} estimator = {{ plugin = "puppet"; target = 3; after_a_claim = "hang"; }};')
    manager.wait_until(ready=3)
    for _ in range(5):
        manager.claim()
    manager.wait_until(ready=3, leased=5)
    assert manager.stop() == 1
    assert manager.sandbox_ids() == []


@pytest.mark.parametrize("call", ["reconcile", "attach", "apply", "detach"])
def test_policy_guards_each_sandbox_from_before_it_exists_until_it_is_gone(serve, call):
    manager = serve(f'{PROCESS} min = 0; max = 0; policy = {{ plugin = "witness"; fail_first = "{call}"; }};')
    sandbox = manager.claim()
    sandbox.release()
    manager.wait_until(destroying=0)

    history = {}
    for name, sandbox_id, result in re.findall(r"witness: (\w+) (\S+) (ok|failed)", manager.log):
        history.setdefault(sandbox_id, []).append(name if result == "ok" else f"{name}!")
    whole = ["attach", "apply", "detach"]
    assert (
        list(history.values())
        == {
            "reconcile": [["reconcile!", "reconcile"], whole],
            "attach": [["reconcile"], ["attach!", "detach"], whole],
            "apply": [["reconcile"], ["attach", "apply!", "detach"], whole],
            "detach": [["reconcile"], ["attach", "apply", "detach!", "detach"]],
        }[call]
    )
    assert list(history)[-1] == sandbox.id


def test_second_manager_is_refused_and_harms_nothing(serve, warmcell):
    manager = serve(PROCESS)
    sandbox = manager.claim()
    assert "another manager uses the state folder" in warmcell("serve", "--config", manager.config, status=1).err
    manager.config.write_text(manager.config.read_text().replace('state_dir = "state"', 'state_dir = "other"'))
    assert "another manager listens" in warmcell("serve", "--config", manager.config, status=1).err
    assert sandbox.sh("echo ok") == "ok\n" and manager.pool()["leased"] == 1


def test_state_folder_may_have_a_long_and_odd_path(serve, runtime):
    assert serve(runtime, state="a b?c%41#," + "x" * 120).claim().sh("echo ok") == "ok\n"


def test_state_folder_that_others_can_write_is_refused(warmcell):
    (warmcell.folder / "state").mkdir()
    (warmcell.folder / "state").chmod(0o777)
    assert "other users can write" in warmcell("serve", "--config", warmcell.write_config(PROCESS), status=1).err
