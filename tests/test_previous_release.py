"""The previous release's clients work with this manager, and the leases that its manager made outlast an upgrade."""

import contextlib
import os
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

import warmcell as sdk
from support.harness import ROOT, Manager, Sandbox, Warmcell, processes_naming, remains_of, wait_for
from support.world import GOOD, HOST, HOST_LAN, OTHER, allowing, assert_reach, conversation

pytestmark = [pytest.mark.full, pytest.mark.local_only]  # its clients run outside a runtime's network
PREVIOUS = ROOT / "build/previous-release"
ONE_WARM = "min = 1; max = 1;"


def beside(warmcell, build):
    return Warmcell(build, warmcell.folder, warmcell.folder / "reports")


@pytest.fixture
def old(warmcell):
    """The previous release's CLI, with the same folder and saved handles as `warmcell`."""
    if not (PREVIOUS / "complete").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it is not built; run tools/previous-release")
    return beside(warmcell, PREVIOUS / "build")


@pytest.fixture
def new_manager(serve, runtime, old):
    manager = serve(runtime + ONE_WARM)
    old.env["WARMCELL_MANAGER"] = f"unix:{manager.socket}"
    return manager


def claim(cli, *args):
    return Sandbox(cli, cli("claim", *args).out.strip())


def work_with_old_library(old, *args):
    """Returns the sandbox's id."""
    env = old.env | {"PYTHONPATH": f"{PREVIOUS}/sdk/python:{PREVIOUS}/tests"}
    argv = [sys.executable, "-BP", ROOT / "tests/support/previous_client.py", *args]
    origin, sandbox_id = subprocess.check_output(argv, env=env, cwd=old.folder, text=True, timeout=120).rsplit(" ", 1)
    assert Path(origin).is_relative_to(PREVIOUS)
    return sandbox_id.strip()


def work_with_cli(sandbox):
    cli, data = sandbox.warmcell, os.urandom(6 << 20)
    result = sandbox.exec("-c", "echo out; echo err >&2; exit 3", status=3)
    assert (result.out, result.err) == ("out\n", "err\n")
    assert sandbox.exec("--", "cat", input=data).stdout == data
    (cli.folder / "in").write_bytes(data)
    sandbox.cp("in", "/tmp/file")
    cli("cp", f"{sandbox.id}:/tmp/file", "out")
    assert (cli.folder / "out").read_bytes() == data
    (cli.folder / "out").unlink()


def expiry(manager, sandbox):
    return datetime.fromisoformat(manager.leases()[sandbox.id]["expires_at"])


def assert_renews(manager, sandbox):
    before = expiry(manager, sandbox)
    sandbox.warmcell("renew", sandbox.id, "--ttl", "3h")
    assert (expiry(manager, sandbox) - before).total_seconds() > 2 * 3600


def old_cgroups(sandbox_id):
    """Where the previous release puts them."""
    top = Path("/sys/fs/cgroup")
    return [*top.glob(f"warmcell-{sandbox_id}"), *top.glob(f"*/warmcell-{sandbox_id}")]


def assert_gone(manager, *ids):
    wait_for(lambda: not any(remains_of(i, manager.state) + old_cgroups(i) for i in ids), "the sandboxes to go")
    assert not set(ids) & set(manager.leases())


def assert_runs_no_old_code(manager):
    assert str(PREVIOUS) not in Path(f"/proc/{manager.process.pid}/maps").read_text()


def test_old_python_package_works_with_this_manager(new_manager, old):
    assert_gone(new_manager, work_with_old_library(old, "python"))


def test_old_libwarmcell_works_with_this_manager(new_manager, old):
    hello = subprocess.check_output([old.build / "tests/hello"], env=old.env, text=True, timeout=120)
    assert hello == "status 0, output done\nanswer 42\n" and new_manager.leases() == {}
    sandbox = claim(old)
    assert work_with_old_library(old, "c", old.build, sandbox.handle_path) == sandbox.id


def test_old_cli_works_with_this_manager(new_manager, old):
    sandbox = claim(old)
    work_with_cli(sandbox)
    assert_renews(new_manager, sandbox)
    assert [lease["id"] for lease in old.json("list")["leases"]] == [sandbox.id]
    assert old("run", "--", "python3", "-c", "print(6 * 7)").out == "42\n"
    sandbox.release()
    assert_gone(new_manager, sandbox.id)


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_lease_of_the_old_manager_is_adopted_and_keeps_working(serve, warmcell, runtime, old, ending):
    before = Manager(old, runtime + ONE_WARM)
    try:
        kept, doomed = before.claim(), before.claim()
        kept.sh("export A=kept; echo written >note")
        with sdk.Sandbox.connect(kept.handle_path.read_text()) as client:
            background = client.start(["wc", "-c"]).id
        before.wait_until(ready=1)
        [unleased] = set(before.sandbox_ids()) - {kept.id, doomed.id}
        assert old_cgroups(kept.id)

        with kept.start("echo started; cat", stdin=subprocess.PIPE, bufsize=0) as command:
            assert command.stdout.readline() == b"started\n"
            assert not getattr(before, ending)()
            manager = serve(runtime + ONE_WARM)
            assert command.communicate(b"goes on\n") == (b"goes on\n", b"") and command.returncode == 0
    finally:
        before.kill()
    assert set(manager.leases()) == {kept.id, doomed.id}
    assert_gone(manager, unleased)
    assert_runs_no_old_code(manager)

    adopted = Sandbox(warmcell, kept.id)
    assert adopted.sh("echo $A $(cat note)") == "kept written\n"
    work_with_cli(kept)
    work_with_cli(adopted)
    with sdk.Sandbox.connect(adopted.handle_path.read_text()) as client:
        process = client.attach(background)
        process.send(b"four", close=True)
        assert process.wait().stdout == "4\n"
    assert_renews(manager, adopted)

    for pid in processes_naming(doomed.id):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert_gone(manager, doomed.id)  # so it was being watched

    manager.kill()
    manager.start()
    assert list(manager.leases()) == [adopted.id] and adopted.sh("cat note") == "written\n"
    assert manager.claim().sh("echo new") == "new\n"
    adopted.release()
    assert_gone(manager, adopted.id)


def test_old_lease_keeps_its_rules_and_its_forwarded_port(world, warmcell, old, allocator):
    old("certs", "certs", "--client", "alice")
    listen = f'listen = [ "unix:state/m.sock", "{HOST_LAN}:7443" ]; tls = {{ dir = "certs/manager"; }};'
    pool = world.pool("nftables", allocator, size=1)

    def on_laptop(build):
        cli = beside(warmcell, build)
        hide_sockets = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none state; exec "$@"', "-"]
        cli.prefix = world.laptop.prefix(warmcell.folder) + hide_sockets
        cli.env |= {"WARMCELL_MANAGER": f"{HOST_LAN}:7443", "WARMCELL_TLS_DIR": "certs/clients/alice"}
        return cli

    with world.manager(old, pool, listen=listen) as before:
        remote = claim(on_laptop(old.build), *allowing("a.test:7000", f"{OTHER}:7001"))
        host, port = remote.handle["endpoint"].split(":")
        assert host == HOST_LAN

        with conversation(remote, "a.test", 7000) as say:
            assert before.terminate() == 0
            with world.manager(warmcell, pool, listen=listen) as manager:
                assert list(manager.leases()) == [remote.id] and say("again") == "again"
                assert_runs_no_old_code(manager)
                adopted = Sandbox(on_laptop(warmcell.build), remote.id)
                work_with_cli(remote)
                work_with_cli(adopted)
                closed = dict.fromkeys([f"{OTHER}:7000", f"{GOOD}:7001", f"{HOST}:7000"], "refused")
                assert_reach(adopted, closed | {"a.test:7000": "open", f"{OTHER}:7001": "open"})
                assert_renews(manager, adopted)

                adopted.warmcell("allow", adopted.id, "b.test:7002")
                assert say("") == "cut"
                assert_reach(adopted, {"b.test:7002": "open", f"{OTHER}:7001": "refused", "a.test:7000": "no name"})

                fresh = claim(remote.warmcell, *allowing("a.test:7000"))
                assert fresh.handle["endpoint"] != remote.handle["endpoint"]
                assert_reach(fresh, {"a.test:7000": "open"})

                assert world.laptop.reach(f"{host}:{port}") != {f"{host}:{port}": "refused"}
                adopted.release()
                assert_gone(manager, adopted.id)
                assert world.laptop.reach(f"{host}:{port}") == {f"{host}:{port}": "refused"}
    assert world.remains() == []


def test_policy_that_only_knows_forwarding_still_serves_other_hosts(world, warmcell, old):
    """It gives no listener for a shim on the host, so the manager opens one."""
    warmcell("certs", "certs", "--client", "alice")
    listen = f'listen = [ "unix:state/m.sock", "{HOST_LAN}:7443" ]; tls = {{ dir = "certs/manager"; }};'
    laptop = beside(warmcell, warmcell.build)
    laptop.prefix = world.laptop.prefix(warmcell.folder)
    laptop.env |= {"WARMCELL_MANAGER": f"{HOST_LAN}:7443", "WARMCELL_TLS_DIR": "certs/clients/alice"}
    with world.manager(warmcell, world.pool(old.build / "plugins/nftables.so", "gvisor", size=1), listen=listen):
        sandbox = claim(laptop, *allowing("a.test:7000"))
        assert sandbox.handle["endpoint"].startswith(f"{HOST_LAN}:")
        assert_reach(sandbox, {"a.test:7000": "open", f"{OTHER}:7000": "refused"})


def test_old_lease_gives_and_takes_the_content_of_trees_with_holes_and_hard_links(old, runtime, connect, tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    with open(tmp_path / "tree/holes", "wb") as holes:
        holes.seek(6 << 20)
        holes.write(b"end")
    os.link(tmp_path / "tree/holes", tmp_path / "tree/sub/twin")
    (tmp_path / "tree/sub").chmod(0o750)
    before = Manager(old, runtime + ONE_WARM)
    try:
        client = connect(before.claim().handle_path.read_text())
        client.files.upload(tmp_path / "tree", "tree")
        assert client.run("ln tree/holes tree/third; stat -c %a tree/sub").stdout == "750\n"
        client.files.download("tree", tmp_path / "back")
    finally:
        before.stop()
    for name in ("holes", "sub/twin", "third"):
        assert (tmp_path / "back" / name).read_bytes() == bytes(6 << 20) + b"end"
