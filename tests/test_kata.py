"""What only the kata allocator does. The behaviour tests run on it too: see support/runtimes.py."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import images
from support.containerd import KATA_RUNTIMES, RUNC, Containerd
from support.harness import ORDINARY_UID, ROOT, as_user, processes_naming, remains_of, wait_for, with_own_mounts
from support.world import GOOD, HOST, OTHER, address_of, allowing, assert_reach, conversation, reach

pytestmark = pytest.mark.full
NONE_WARM = "min = 0; max = 0;"
POLICY = 'policy = { plugin = "nftables"; };'


@pytest.fixture(params=KATA_RUNTIMES)
def kata(request, started, warmcell):
    runtime = started(request.param)
    warmcell.use(runtime)
    return runtime


@pytest.fixture
def runc(started, warmcell):
    runtime = started("kata-runc")
    warmcell.use(runtime)
    return runtime


def allocator_with(options):
    return f'allocator = {{ plugin = "kata"; {options} }};'


def test_missing_shim_or_containerd_says_how_to_get_it(warmcell):
    warmcell.prefix = [*with_own_mounts(), "env", "PATH=/nowhere"]
    assert "to install Kata Containers" in warmcell("check", "--config", ROOT / "conf/kata.conf", status=2).err
    [found] = [entry for entry in warmcell.json("doctor", status=None)["allocators"] if entry["name"] == "kata"]
    assert not found["works"] and "to install Kata Containers" in found["problem"]
    config = warmcell.write_config(allocator_with('runtime = "/bin/true";') + POLICY)
    assert "start containerd" in warmcell("check", "--config", config, status=2).err


def test_bad_settings_are_refused(warmcell, runc):
    rows = [
        (runc.allocator, "the pool needs a policy"),
        (allocator_with('runtime = "kata";') + POLICY, "no name like io.containerd.kata.v2"),
        (allocator_with('runtime = "io.containerd.nonesuch.v1";') + POLICY, "containerd-shim-nonesuch-v1 was not"),
        (allocator_with('namespace = "a\\"b";') + POLICY, "namespace: it may have only"),
        (allocator_with('socket = "relative";') + POLICY, "absolute paths"),
        (allocator_with(f'runtime = "{RUNC}"; config = "/etc/passwd";') + POLICY, "only Kata's shim"),
    ]
    for pool, complaint in rows:
        assert complaint in warmcell("check", "--config", warmcell.write_config(pool), status=2).err


def stand_in(warmcell, name, script):
    path = warmcell.folder / f"containerd-shim-{name}"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


SAYS_KATA = '[ "$1" != --version ] || exec echo "Kata Containers containerd shim (Rust): version: 4"'


def test_isolation_class_follows_the_shim_and_not_just_its_name(warmcell, runc):
    def check(shim, **options):
        config = warmcell.write_config(allocator_with(f'runtime = "{shim}";') + POLICY)
        return warmcell("check", "--config", config, "--json", **options)

    for name in ("kata-fake-v2", "runsc-fake-v1"):
        (warmcell.folder / f"containerd-shim-{name}").symlink_to(shutil.which("containerd-shim-runc-v2"))
    assert "does not say that it is Kata's" in check(warmcell.folder / "containerd-shim-kata-fake-v2", status=2).err
    classes = {
        RUNC: "shared-kernel",
        warmcell.folder / "containerd-shim-runsc-fake-v1": "shared-kernel",
        stand_in(warmcell, "katamaran-v2", SAYS_KATA): "shared-kernel",
        stand_in(warmcell, "runsc-v1", ":"): "user-kernel",
        stand_in(warmcell, "kata-qemu-v2", SAYS_KATA): "vm",
    }
    assert {shim: json.loads(check(shim).out)["pools"][0]["isolation"] for shim in classes} == classes


@pytest.mark.plain_only
def test_katas_shim_gets_its_config_the_limits_and_the_network(warmcell, runc):
    record = f"cp config.json {warmcell.folder}; cat >{warmcell.folder}/options; echo no hypervisor >&2; exit 1"
    shim = stand_in(warmcell, "kata-v2", f"{SAYS_KATA}\ncase $* in *start) {record};; esac")
    allocator = allocator_with(f'runtime = "{shim}"; config = "/etc/passwd";')
    config = warmcell.write_config(allocator + POLICY + 'sandbox = { memory = "1G"; disk = "2G"; cpus = 1.5; };')
    assert "no hypervisor" in warmcell("run", "--config", config, "--", "true", status=125).err
    assert (warmcell.folder / "options").read_bytes() == b"\n\x19runtimeoptions.v1.Options\x12\r\x12\x0b/etc/passwd"
    spec = json.loads((warmcell.folder / "config.json").read_text())
    resources = spec["linux"]["resources"]
    assert (resources["memory"]["limit"] >> 30, resources["cpu"]) == (3, {"quota": 150000, "period": 100000})
    namespaces = {entry["type"]: entry.get("path") for entry in spec["linux"]["namespaces"]}
    assert namespaces["network"] and "user" not in namespaces
    assert "BEGIN" not in json.dumps(spec) and runc.containerd.containers() == []


@pytest.mark.plain_only
def test_doctor_finds_the_shim_on_containerds_path_and_runs_a_command(warmcell, runc):
    """Where Kata is not installed, runc then runs what Kata would get."""
    shim = stand_in(warmcell, "kata-v2", f'{SAYS_KATA}\nexec containerd-shim-runc-v2 "$@"')
    link = runc.containerd.folder / shim.name
    link.symlink_to(shim)
    try:
        [found] = [entry for entry in warmcell.json("doctor")["allocators"] if entry["name"] == "kata"]
    finally:
        link.unlink()
    assert (found["problem"], found["isolation"]) == (None, "vm") and "Kata Containers" in found["runtime"]


def test_shared_kernel_has_the_walls_of_the_process_allocator(serve, runc, warmcell):
    (warmcell.folder / "data/below").mkdir(parents=True)
    runc.containerd.host.sh(f"mount -t tmpfs -o mode=777 none {warmcell.folder}/data/below")
    try:
        manager = serve(runc.config + NONE_WARM + 'sandbox = { mounts = [ "data:/data" ]; };')
        sandbox = manager.claim()
    finally:
        runc.containerd.host.sh(f"umount {warmcell.folder}/data/below")
    assert "Read-only" in sandbox.exec("--", "touch", "/data/below/f", status=1).err
    assert int(sandbox.sh("grep -w 1000 /proc/self/uid_map").split()[1]) >= 2_000_000_000
    devices = {"full", "null", "ptmx", "random", "tty", "urandom", "zero"}
    found = sandbox.sh("cd /dev; for f in *; do [ $f = stdin -o ! -c $f -a ! -b $f ] || echo $f; done")
    assert set(found.split()) == devices
    assert sandbox.sh("cat /proc/keys /proc/timer_list; grep -c '/proc/sys proc ro' /proc/mounts") == "1\n"
    probe = """
import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return "ok" if result >= 0 else errno.errorcode[ctypes.get_errno()]
print(outcome(libc.unshare(0)), *(outcome(libc.socket(16, socket.SOCK_RAW, protocol)) for protocol in (0, 12)))
"""
    assert sandbox.exec("--", "python3", "-Sc", probe).out == "ENOSYS ok ENOSYS\n"
    assert not list(manager.state.rglob("secret"))


@pytest.fixture(scope="module")
def containerd_in(world):
    with contextlib.ExitStack() as stack:
        yield Containerd(stack, world.host)


@pytest.mark.plain_only
@pytest.mark.parametrize("name", KATA_RUNTIMES)
def test_host_reaches_the_guest_and_the_sandbox_only_what_it_may(world, containerd_in, warmcell, policy, name):
    pool = f"""{KATA_RUNTIMES[name].allocator} min = 1; max = 1; policy = {{ plugin = "{policy}"; }};
        egress = {{ permit = [ "*.test:7000", "a.test:7000", "0.0.0.0/0:1-65535" ]; }};"""
    listen = 'listen = [ "unix:state/m.sock", "0.0.0.0:7443" ]; tls = { dir = "certs/manager"; };'
    warmcell("certs", "certs", "--client", "alice")
    with world.manager(warmcell, pool, listen=listen) as manager:
        sandbox, other = manager.claim(*allowing("a.test:7000")), manager.claim()
        assert_reach(sandbox, {"a.test:7000": "open", f"{OTHER}:7000": "refused"})
        with conversation(sandbox, GOOD, 7000) as say:  # a change of rules spares the client's own connection
            warmcell("allow", sandbox.id, "0.0.0.0/0:1-65535")
            assert say("still") == "still"

        peer = address_of(other)
        assert other.handle["endpoint"] == f"{peer}:61443"
        gateway = sandbox.sh("cat /etc/resolv.conf").split()[1]
        closed = [f"{HOST}:7000", f"{gateway}:7000", f"{gateway}:7443", f"{peer}:61443", f"{peer}:61444"]
        assert_reach(sandbox, dict.fromkeys(closed, "refused") | {f"{OTHER}:7000": "open"})
        # The guest's ports may answer the host, but being their owner opens no way to it.
        inside = f"nsenter --net --target {containerd_in.pid(sandbox.id)} nft"
        world.host.sh(f"{inside} 'add table ip t; add chain ip t c {{ type nat hook postrouting priority 0; }}'")
        world.host.sh(f"{inside} 'add rule ip t c tcp dport 7000 masquerade to :61443-61444'")
        assert_reach(sandbox, dict.fromkeys(closed[:2], "refused"))

        [ready] = wait_for(lambda: manager.pool()["ready"] and {*manager.sandbox_ids()} - {sandbox.id, other.id}, "one")
        unclaimed = re.search(r'endpoint": "([0-9.]+)', containerd_in.ctr(f"containers info warmcell-{ready}"))[1]
        listener = "from socket import *; server = create_server(('', 7443)); print(); input()"
        with other.start(f'python3 -uSc "{listener}"', stdin=subprocess.PIPE) as server:
            server.stdout.readline()
            targets = [f"{unclaimed}/61443", f"{unclaimed}/61444", f"{peer}/7443"]
            connects = f"bash -c 'for to in {' '.join(targets)}; do (: </dev/tcp/$to) 2>&- && echo $to; done; :'"
            assert world.host.sh(connects).split() == targets[:2]
            assert world.host.sh(f"{' '.join(as_user(ORDINARY_UID))} {connects}").split() == targets[:1]
            server.kill()

        warmcell.prefix = world.laptop.prefix(warmcell.folder)
        remote = {"WARMCELL_MANAGER": "192.0.2.1:7443", "WARMCELL_TLS_DIR": "certs/clients/alice"}
        assert warmcell("run", "--", "echo", "far", env=remote).out == "far\n"
        world.enter(warmcell)
        sandbox.release()
        other.release()
    assert world.remains() == containerd_in.containers() == []


@pytest.mark.parametrize("name", KATA_RUNTIMES)
def test_lease_and_its_rules_outlast_a_killed_manager(world, containerd_in, warmcell, name):
    pool = KATA_RUNTIMES[name].config + NONE_WARM + 'egress = { permit = [ "*.test:7000" ]; };'
    with world.manager(warmcell, pool) as manager:
        kept, dead = manager.claim(*allowing("api.a.test:7000")), manager.claim()
        manager.kill()
        containerd_in.ctr(f"tasks kill --signal KILL warmcell-{dead.id}")
        manager.start()
        assert "it died" in ending_of(dead)
        wait_for(lambda: containerd_in.containers() == [f"warmcell-{kept.id}"], "the dead one to be removed")
        wait_for(lambda: reach(kept, "api.a.test:7000") == {"api.a.test:7000": "open"}, "look-ups to be back")
        assert_reach(kept, {f"{OTHER}:7000": "refused"})
        warmcell("allow", kept.id, "b.test:7000")
        assert_reach(kept, {"b.test:7000": "open", f"{GOOD}:7000": "refused"})
    assert world.remains() == containerd_in.containers() == []


def test_image_that_containerd_holds_is_shown_with_its_environment(serve, kata, warmcell):
    manager = serve(kata.config + NONE_WARM + 'sandbox = { image = "tiny"; workdir = "/src"; env = [ "B=pool" ]; };')
    complaint = warmcell("claim", "--wait", "500ms", status=1).err
    assert "ctr -n warmcell images pull --snapshotter overlayfs docker.io/library/tiny:latest" in complaint

    top = images.tar(images.folder("src"), images.entry("src/a", b"top\n"), images.entry("bin/.wh.env"))
    applets = (images.symlink(f"bin/{name}", "busybox") for name in ("sh", "cat", "ls", "env", "touch"))
    base = images.tar(images.entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755), *applets)
    layout = images.layout(warmcell.folder / "layout", base, top, env=["A=image", "B=image", "HOME=/root"])
    kata.containerd.host.sh(f"tar -C {layout} -cf {layout}.tar .")
    kata.containerd.ctr(f"images import --base-name docker.io/library/tiny {layout}.tar")
    snapshots = kata.containerd.ctr("snapshots list")
    sandbox = manager.claim()
    script = "echo $A $B $HOME; echo more >>a; cat a; ls /bin/env || touch /bin/x || ls /.warmcell/guest || echo /*"
    assert sandbox.sh(script) == "image pool /home/user\ntop\nmore\n/bin /dev /etc /home /proc /src /tmp /var\n"
    sandbox.release()
    assert kata.containerd.ctr("snapshots list") == snapshots
    kata.containerd.ctr("images remove --sync docker.io/library/tiny:latest")


def ending_of(sandbox):
    def ended():
        return sandbox.warmcell("renew", sandbox.id, "--ttl", "1h", status=None).err

    return wait_for(ended, "the lease to end")


def test_sandbox_that_runs_out_of_memory_says_so(serve, runc):
    sandbox = serve(runc.config + NONE_WARM + 'sandbox = { memory = "64M"; disk = "1M"; };').claim()
    Path(f"/proc/{runc.containerd.pid(sandbox.id)}/oom_score_adj").write_text("1000")  # the guest goes first
    sandbox.sh("echo 1 >/proc/self/oom_score_adj; head -c 1G /dev/zero | tail", status=None)
    assert "it ran out of memory" in ending_of(sandbox)


def test_leases_outlive_containerd_and_deaths_meanwhile_are_found(serve, kata):
    containerd = kata.containerd
    manager = serve(kata.config + NONE_WARM)
    kept, killed, released = (manager.claim() for _ in range(3))
    shim = Path(f"/proc/{containerd.pid(killed.id)}/stat").read_text().rpartition(")")[2].split()[1]
    victims = [int(shim), containerd.pid(killed.id)]  # with its shim, no event is left to deliver
    containerd.stop()
    try:
        wait_for(lambda: "containerd has gone away" in manager.log, "the manager to notice")
        for pid in filter(lambda pid: pid > 1, victims):
            os.kill(pid, signal.SIGKILL)
        assert kept.sh("echo alive") == "alive\n"
        releasing = manager.warmcell.start("release", released.id)
        wait_for(lambda: "could not be destroyed yet" in manager.log, "the first attempt")
    finally:
        containerd.start()
    assert "it died" in ending_of(killed)
    assert releasing.communicate() and releasing.returncode == 0
    later = manager.claim()
    kata.kill(manager, later.id)
    assert "its container ended with status 137" in ending_of(later)
    wait_for(lambda: containerd.containers() == [f"warmcell-{kept.id}"], "the dead to be removed")
    assert kept.sh("echo alive") == "alive\n"


def test_next_manager_removes_its_own_leftovers_and_no_others(serve, kata, warmcell):
    containerd = kata.containerd
    neighbour = serve(kata.config + NONE_WARM, state="other").claim()
    manager = serve(kata.config + "min = 2; max = 2;")
    manager.wait_until(ready=2)
    manager.process.kill()
    manager.process.wait()
    left = manager.sandbox_ids()
    [folder] = manager.state.glob(f"run/*/{left[0]}.container")
    shutil.rmtree(folder)  # then only its label leads to it
    folder.with_stem(neighbour.id).mkdir()  # and a folder gives no right to a container

    manager.start()
    wait_for(lambda: not {*left, neighbour.id} & {*manager.sandbox_ids()}, "the folders to go")
    wait_for(lambda: not any(remains_of(sandbox_id, manager.state) for sandbox_id in left), "the sweep")
    assert f"warmcell-{neighbour.id}" in containerd.containers() and neighbour.sh("echo mine") == "mine\n"
    neighbour.release()


def test_sandbox_of_a_killed_private_manager_dies_and_the_next_one_sweeps(warmcell, kata):
    config = warmcell.write_config(kata.config)
    with warmcell.start("run", "--config", config, "-c", "echo started; sleep 300") as client:
        assert client.stdout.readline() == b"started\n"
        [manager] = Path(f"/proc/{client.pid}/task/{client.pid}/children").read_text().split()
        os.kill(int(manager), signal.SIGKILL)
        assert client.wait(timeout=90) == 125
    wait_for(lambda: "STOPPED" in kata.containerd.ctr("tasks list"), "the sandbox to die")
    [name] = kata.containerd.containers()
    assert warmcell("run", "--config", config, "--", "true").err == ""
    assert kata.containerd.containers() == [] and not list(warmcell.folder.glob("warmcell-private-*"))
    wait_for(lambda: not processes_naming(name), "its shim to end")


@pytest.mark.plain_only
@pytest.mark.parametrize("name", ["process", "gvisor", *KATA_RUNTIMES])
def test_one_python_program_runs_on_the_pool_of_each_shipped_config(warmcell, started, name):
    runtime = started(name)
    warmcell.use(started("kata-runc"))  # for its /run, where the manager listens by default
    state = f'manager = {{ state_dir = "{warmcell.folder}/state"; }};\n'
    (warmcell.folder / "c.conf").write_text(state + (ROOT / f"conf/{name}.conf").read_text())
    with warmcell.start("serve", "--config", "c.conf") as manager:
        try:
            wait_for(lambda: warmcell("status", status=None).returncode == 0, "the manager to listen")
            argv = [*warmcell.prefix, sys.executable, "-B", ROOT / "examples/agent_turn.py", "result"]
            env = warmcell.env | {"PYTHONPATH": str(ROOT / "sdk/python")}
            output = subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout
            [pool] = warmcell.json("status")["pools"]
        finally:
            manager.terminate()
    assert "before the edit, the tests fail" in output and "after it, they pass" in output
    assert (pool["allocator"], pool["isolation"], pool["claims"]) == (name.split("-")[0], runtime.isolation, 1)
